"""One training step. It reads nothing back from the device, so a GPU can capture it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from bitnas.training.network import Network


def _binary(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    targets = labels.float() * (1 - smoothing) + smoothing / 2
    return functional.binary_cross_entropy_with_logits(logits, targets)


def _softmax(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    return functional.cross_entropy(logits, labels, label_smoothing=smoothing)


def build_step(
    network: Network, optimisers: Sequence[Optimizer], loss_name: str, bfloat16: bool
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function from a batch of inputs and labels to its loss, which updates the weights."""
    loss_of = {"binary": _binary, "softmax": _softmax}[loss_name]

    def step(inputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=bfloat16):
            logits = network(inputs)
        loss = loss_of(logits.float(), labels, network.label_smoothing)
        torch.autograd.backward(loss)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()

    return step
