"""A frozen network's matrix products in 8-bit integers. torch only imitates them; ONNX has them.

ONNX Runtime's own dynamic quantisation takes one scale for a whole batch, so an image's probability
would depend on the others. Here each token has its own, and only standard operators are used.
"""

from typing import Any

import torch
from torch import Tensor, nn

# Processors without VNNI add pairs of products in 16 bits, which weights of 8 would overflow.
_WEIGHT_STEPS, _INPUT_STEPS = 63, 127


def use_integers(network: nn.Module) -> None:
    """Replace every linear layer. The network can then be run and exported, but not trained."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, _IntegerLinear(child))


class _IntegerLinear(nn.Module):
    weight: Tensor
    step: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        step = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_STEPS
        self.register_buffer("weight", (weight.T / step).round().to(torch.int8).contiguous())
        self.register_buffer("step", step / _INPUT_STEPS)
        self.bias = linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.float()
        peak = tokens.abs().amax(-1, keepdim=True) + 1e-12
        product: Tensor = _Product.apply(tokens / peak, self.weight) * self.step * peak
        return product if self.bias is None else product + self.bias


class _Product(torch.autograd.Function):
    """Of values from -1 to 1, once rounded to whole steps, and integer weights."""

    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return (values * _INPUT_STEPS).round() @ weight.float()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """As if nothing were rounded, for heat maps."""
        return gradient @ context.saved_tensors[0].float().T * _INPUT_STEPS, None

    @staticmethod
    def symbolic(graph: Any, values: Any, weight: Any) -> Any:
        step = graph.op("Constant", value_t=torch.tensor(1 / _INPUT_STEPS))
        zero = graph.op("Constant", value_t=torch.tensor(128, dtype=torch.uint8))
        whole = graph.op("QuantizeLinear", values, step, zero)
        product = graph.op("MatMulInteger", whole, weight, zero)
        return graph.op("Cast", product, to_i=torch.onnx.TensorProtoDataType.FLOAT)
