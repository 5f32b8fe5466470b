"""What the loop, the exporter and the heat maps need of any family's network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from bitnas.space import Design, Shape, Signature
from bitnas.training.jobs import Fold, Job, Member, Weights


class Network(nn.Module, ABC):
    """`resize` and `normalise` turn stored images into inputs, and `forward` those into logits."""

    batch_size: int
    augmentation: str
    label_smoothing: float
    views: tuple[tuple[int, ...], ...]  # the axes to flip for each view that a prediction averages
    size: Shape  # of its inputs
    resizes: bool
    mean: Tensor

    @abstractmethod
    def get_ready(self, job: Job, fold: Fold, images: Tensor, device: torch.device) -> None:
        """Move to the device, and take what must be known of the training images."""

    @abstractmethod
    def optimisers(self) -> list[Optimizer]: ...

    @abstractmethod
    def rate_factor(self, progress: float) -> float:
        """The share of the peak learning rate, from 0 to 1 of the way through a training."""

    @abstractmethod
    def normalise(self, pixels: Tensor) -> Tensor: ...

    @abstractmethod
    def with_maps(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the NCHW feature maps that show where the evidence lies."""

    @abstractmethod
    def with_summary(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and pooled features by which an unfamiliar image stands out."""

    @abstractmethod
    def learned(self) -> Weights:
        """What `load_member` needs to build this network again."""

    @abstractmethod
    def resize(self, images: Tensor) -> Tensor:
        """uint8 NHWC to NCHW in 0-1 at the design's resolution."""

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def patch_embedding(self) -> nn.Module | None:
        """The convolution that turns a transformer's patches into tokens."""
        return None

    def predict(self, images: Tensor) -> Tensor:
        """The logits of stored images."""
        return self._over_views(self(self._views_of(images)))

    def observe(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the summary of stored images."""
        logits, summary = self.with_summary(self._views_of(images))
        return self._over_views(logits), self._over_views(summary)

    def _views_of(self, images: Tensor) -> Tensor:
        """As one batch, so that a graph stores the weights once."""
        inputs = self.normalise(self.resize(images))
        return torch.cat([inputs.flip(view) if view else inputs for view in self.views])

    def _over_views(self, values: Tensor) -> Tensor:
        if len(self.views) == 1:
            return values
        return values.view(len(self.views), -1, *values.shape[1:]).mean(0)


def build(design: Design, signature: Signature, base: str | None = None) -> Network:
    """`base` is the file with the weights of the design's source.

    Each family has a module of its name here, imported only by the searches that use it.
    """
    family: Callable[..., Network] = import_module(f"{__package__}.{design.family}").build
    return family(design, signature, base)


def load_member(member: Member, signature: Signature) -> Network:
    network = build(member.design, signature, member.base)
    learned = {name: torch.tensor(value) for name, value in member.weights.items()}
    network.load_state_dict(network.state_dict() | learned if member.base else learned)
    return network.eval()
