"""timm's models, behind the few calls that bitnas makes."""

import inspect
import math
from typing import Any

import timm
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bitnas.errors import UserError
from bitnas.space import Shape, Source
from bitnas.space.pretrained.backbones import MEASURED_SIDE, Backbone

LEVELS = 4
_SMALLER_SIDE = 128
_MOST_STAGES = 6  # A model with more intermediates than this lists its blocks.


def create(model: str, size: Shape, weights: str | None) -> Any:
    """Without a file of `weights`, they are random. Nothing is downloaded."""
    options: dict[str, Any] = {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
    if _configuration(model).fixed_input_size:
        options["img_size"] = size[1:]
    return timm.create_model(model, pretrained=bool(weights), num_classes=0, **options)


def levels_of(
    backbone: Any, inputs: Tensor, indices: list[int] | None, token: bool
) -> list[tuple[Tensor, Tensor]]:
    """Each level's NCHW maps, and its class token if there is one."""
    options = {"indices": indices, "stop_early": bool(indices), "intermediates_only": True}
    if not token:
        return [(maps, maps) for maps in backbone.forward_intermediates(inputs, **options)]
    levels = backbone.forward_intermediates(inputs, norm=True, return_prefix_tokens=True, **options)
    return [(maps, tokens[:, 0]) for maps, tokens in levels]


def published(model: str) -> Source:
    """Where the weights of a timm model are. The revision is not known yet."""
    configuration = _configuration(model)
    if not configuration.hf_hub_id:
        raise UserError(
            f"--pretrained {model}: timm has no weights for it on the Hugging Face hub."
        )
    return Source(configuration.hf_hub_id, "main", configuration.license or "see its model card")


def describe(model: str, source: Source, weights: str) -> Backbone:
    """Measure the row of the table for any timm model."""
    square = Shape(3, MEASURED_SIDE, MEASURED_SIDE)
    try:
        whole = create(model, square, weights).eval()
    except (RuntimeError, KeyError, ValueError) as error:
        problem = str(error).strip().splitlines()[0]
        raise UserError(f"{source.name} does not hold the weights of {model}: {problem}") from None
    if not hasattr(whole, "prune_intermediate_layers"):
        raise UserError(f"--pretrained {model}: timm cannot tap its levels. Choose another model.")
    takes = inspect.signature(whole.forward_intermediates).parameters
    token = "return_prefix_tokens" in takes and getattr(whole, "num_prefix_tokens", 0) > 0
    count = len(levels_of(whole, torch.zeros(1, *square), None, token))
    if count > _MOST_STAGES:
        taps = [round(count * (level + 1) / LEVELS) - 1 for level in range(LEVELS)]
    else:
        taps = list(range(count))[-LEVELS:]

    patch = getattr(getattr(whole, "patch_embed", None), "patch_size", (1,))[0]
    multiple = patch if token else 32 if _configuration(model).fixed_input_size else 16
    side = _SMALLER_SIDE // multiple * multiple
    smaller = _measure(create(model, Shape(3, side, side), None).eval(), side, taps, token)
    rows = [_measure(whole, MEASURED_SIDE, taps[: depth + 1], token) for depth in range(len(taps))]
    channels, parameters, flops = zip(*rows, strict=True)
    growth = round(math.log(smaller[2] / flops[-1], (side / MEASURED_SIDE) ** 2), 2)
    megaflops = tuple(round(each / 1e6) for each in flops)
    return Backbone(
        model, source, tuple(taps), channels, parameters, megaflops, growth, multiple, token
    )


def _measure(backbone: Any, side: int, taps: list[int], token: bool) -> tuple[int, int, int]:
    """The channels, parameters and FLOPs of the backbone cut after the last of `taps`."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        maps, _ = levels_of(backbone, torch.zeros(1, 3, side, side), taps, token)[-1]
    weights = list(backbone.parameters())
    gradients = torch.autograd.grad(maps.sum(), weights, allow_unused=True)
    used = sum(each.numel() for each in gradients if each is not None)
    return maps.shape[1], used, counter.get_total_flops()


def _configuration(model: str) -> Any:
    try:
        configuration = timm.models.get_pretrained_cfg(model)
    except RuntimeError:
        configuration = None
    if configuration is None:
        raise UserError(
            f"--pretrained {model}: timm has no such model. Give auto, none, a name from "
            "timm.list_pretrained(), or a .safetensors file."
        )
    return configuration
