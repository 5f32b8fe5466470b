"""Trained networks to one ONNX graph."""

import io
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bitnas.space import Signature
from bitnas.training.jobs import Member
from bitnas.training.network import load_member

OPSET = 17


def to_onnx(
    members: Sequence[Member], signature: Signature, scale: float, bias: float | tuple[float, ...]
) -> bytes:
    """uint8 NHWC `image` to `probability`, from `scale` x the members' logits + `bias`."""
    networks = [load_member(member, signature) for member in members]
    start = torch.tensor(bias, dtype=torch.float32)

    def predict(images: Tensor) -> Tensor:
        logits = start
        for network, member in zip(networks, members, strict=True):
            logits = logits + scale * member.share * network.predict(images)
        return logits.sigmoid() if logits.ndim == 1 else logits.softmax(1)

    return trace(predict, networks, signature, ["probability"])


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
