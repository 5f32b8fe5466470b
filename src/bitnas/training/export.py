"""Trained networks to one ONNX graph."""

import io
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bitnas.model.familiarity import Familiarity
from bitnas.space import Signature
from bitnas.training.jobs import Member
from bitnas.training.network import load_member

OPSET = 17


def to_onnx(
    members: Sequence[Member],
    signature: Signature,
    scale: float,
    bias: float | tuple[float, ...],
    familiarity: Familiarity | None = None,
) -> bytes:
    """uint8 NHWC `image` to `probability`, from `scale` x the members' logits + `bias`."""
    networks = [load_member(member, signature) for member in members]
    start = torch.tensor(bias, dtype=torch.float32)

    def predict(images: Tensor) -> tuple[Tensor, ...]:
        logits = start
        for index, (network, member) in enumerate(zip(networks, members, strict=True)):
            if familiarity and index == familiarity.member:
                own, summary = network.observe(images)
            else:
                own = network.predict(images)
            logits = logits + scale * member.share * own
        probabilities = logits.sigmoid() if logits.ndim == 1 else logits.softmax(1)
        if not familiarity:
            return (probabilities,)
        return probabilities, _unfamiliar(familiarity, images, summary, probabilities)

    return trace(
        predict, networks, signature, ["probability", "unfamiliar"][: 1 + bool(familiarity)]
    )


def _unfamiliar(
    rule: Familiarity, images: Tensor, summary: Tensor, probabilities: Tensor
) -> Tensor:
    residuals, limits = torch.ones(()), torch.tensor(rule.limits)
    for each in rule.subspaces:
        seen = summary.index_select(1, torch.tensor(each.view.columns))
        if each.view.direction_only:
            seen = seen / (seen.square().sum(1, keepdim=True).sqrt() + 1e-6)
        standard = (seen - torch.tensor(each.mean)) * torch.tensor(each.scale)
        explained = (standard @ torch.tensor(each.axes)).square().sum(1)
        residuals = residuals * (standard.square().sum(1) - explained)
    if probabilities.ndim == 1:
        limit = limits[0] + probabilities * (limits[1] - limits[0])
    else:
        limit = probabilities @ limits
    planes = images.flatten(1, 2).transpose(1, 2)
    contrast = (planes.amax(2).float() - planes.amin(2).float()).amax(1)
    return (residuals > limit) | (contrast < rule.blank_below)


def trace(
    function: Callable[[Tensor], object],
    networks: Sequence[nn.Module],
    signature: Signature,
    outputs: list[str],
) -> bytes:
    """The graph of a function of stored images, which uses the weights of `networks`."""
    holder = nn.ModuleList(networks).eval()
    holder.forward = function
    channels, height, width = signature.image
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            holder,
            (torch.zeros(1, height, width, channels, dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in ("image", *outputs)},
            opset_version=OPSET,
            # The newer exporter takes 5.9 s where this takes 1.1, and records local paths.
            dynamo=False,
        )
    return file.getvalue()
