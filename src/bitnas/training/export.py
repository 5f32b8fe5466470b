"""Trained networks to one ONNX graph."""

import io
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bitnas.space import Signature
from bitnas.training.jobs import Member
from bitnas.training.network import Network, load_member

OPSET = 17


class _Ensemble(nn.Module):
    def __init__(self, networks: list[Network], shares: list[float], bias: Tensor) -> None:
        super().__init__()
        self.networks, self.shares, self.bias = networks, shares, bias
        self.members = nn.ModuleList(networks)

    def forward(self, images: Tensor) -> Tensor:
        logits = self.bias
        for network, share in zip(self.networks, self.shares, strict=True):
            logits = logits + share * network.predict(images)
        return logits.sigmoid() if logits.ndim == 1 else logits.softmax(1)


def to_onnx(
    members: Sequence[Member], signature: Signature, scale: float, bias: float | tuple[float, ...]
) -> bytes:
    """uint8 NHWC `image` to `probability`, from `scale` x the members' logits + `bias`."""
    networks = [load_member(member, signature) for member in members]
    shares = [scale * member.share for member in members]
    channels, height, width = signature.image
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Ensemble(networks, shares, torch.tensor(bias, dtype=torch.float32)).eval(),
            (torch.zeros(1, height, width, channels, dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["probability"],
            dynamic_axes={"image": {0: "batch"}, "probability": {0: "batch"}},
            opset_version=OPSET,
            # The newer exporter takes 5.9 s where this takes 1.1, and records local paths.
            dynamo=False,
        )
    return file.getvalue()
