"""What the loop, the exporter and the heat maps need of any family's network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from bitnas.space import Design, Shape, Signature
from bitnas.training.jobs import Fold, Job, Member, Weights


class Network(nn.Module, ABC):
    """`resize` and `normalise` turn stored images into inputs, and `forward` those into logits."""

    batch_size: int
    augmentation: str
    label_smoothing: float
    views: tuple[tuple[int, ...], ...]  # the axes to flip for each view that a prediction averages
    rows: Tensor
    columns: Tensor

    def __init__(self, image: Shape, size: Shape) -> None:
        super().__init__()
        self.size = size
        self.resizes = size != image
        # Resizing as two matrix products gives the same numbers in torch and in ONNX.
        self.register_buffer("rows", _resampling(image.height, size.height).T.contiguous())
        self.register_buffer("columns", _resampling(image.width, size.width))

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
    def learned(self) -> Weights:
        """What `load_member` needs to build this network again."""

    @property
    def device(self) -> torch.device:
        return self.rows.device

    def resize(self, images: Tensor) -> Tensor:
        """uint8 NHWC to NCHW in 0-1 at the design's resolution."""
        pixels = images.permute(0, 3, 1, 2).float()
        if self.resizes:
            pixels = self.rows @ (pixels @ self.columns)
        return pixels / 255

    def predict(self, images: Tensor) -> Tensor:
        """The logits of stored images."""
        inputs = self.normalise(self.resize(images))
        # The views pass through as one batch, so that a graph stores the weights once.
        logits: Tensor = self(torch.cat([inputs.flip(v) if v else inputs for v in self.views]))
        return logits.view(len(self.views), -1, *logits.shape[1:]).mean(0)


def build(design: Design, signature: Signature) -> Network:
    """Each family has a module of its name here, imported only by the searches that use it."""
    family: Callable[..., Network] = import_module(f"{__package__}.{design.family}").build
    return family(design, signature)


def load_member(member: Member, signature: Signature) -> Network:
    network = build(member.design, signature)
    network.load_state_dict({name: torch.tensor(value) for name, value in member.weights.items()})
    return network.eval()


def _resampling(source: int, target: int) -> Tensor:
    """The [source, target] matrix of an antialiased linear resize."""
    identity = torch.eye(source)[None, None]
    return functional.interpolate(identity, (source, target), mode="bilinear", antialias=True)[0, 0]
