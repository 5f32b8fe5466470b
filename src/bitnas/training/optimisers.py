"""The optimisers, and how their learning rate moves during a training."""

import torch
from torch import Tensor
from torch.optim import Optimizer

WARM_UP = 0.15  # of the training


class Muon(Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al., 2024), for convolution filters.

    torch's own Muon takes only matrices, and computes in bfloat16, which many CPUs emulate.
    """

    MOMENTUM = 0.85
    NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
    ITERATIONS = 3

    def __init__(self, filters: list[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(filters, {"lr": lr, "weight_decay": weight_decay})
        self.velocities = [torch.zeros_like(weight) for weight in filters]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight, velocity in zip(group["params"], self.velocities, strict=True):
            velocity.lerp_(weight.grad, 1 - self.MOMENTUM)
            # In channels-last order, so that one row a filter is a view and not a copy.
            ahead = weight.grad.lerp(velocity, self.MOMENTUM).permute(0, 2, 3, 1)
            update = self._orthogonalise(ahead.flatten(1))
            # Scaled to the size of AdamW's steps, so that the two share one learning rate.
            size = group["lr"] * 0.2 * update.shape[1] ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.view_as(ahead).permute(0, 3, 1, 2), alpha=size)

    def _orthogonalise(self, matrix: Tensor) -> Tensor:
        a, b, c = self.NEWTON_SCHULZ
        matrix = matrix / (torch.linalg.vector_norm(matrix) + 1e-7)
        for _ in range(self.ITERATIONS):
            gram = matrix @ matrix.T
            matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
        return matrix


def one_cycle(progress: float) -> float:
    """Up, and then down to zero."""
    return max(0.0, min(0.04 + progress / WARM_UP, (1 - progress) / (1 - WARM_UP), 1.0))
