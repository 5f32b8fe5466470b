"""A decoded bit string: one network and the way it is trained."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


@dataclass(frozen=True)
class Design:
    # Table 1 of the paper.
    kernel_size: int
    pool_stride: int
    dropout_layers: int
    pool_layers: int
    batch_size: int
    filters: int
    conv_layers: int
    neurons: int
    dense_layers: int
    learning_rate: float

    # Our additions. The defaults are what the paper's protocol runs with.
    resolution: int = 64
    aspect: Literal["square", "kept"] = "square"
    stem_stride: int = 1
    augmentation: Literal["none", "shift", "mirror", "rotate"] = "none"
    normalisation: Literal["dataset", "image"] = "dataset"
    residual: bool = False
    widening: float = 1.0
    head: Literal["flatten", "average", "max", "both"] = "flatten"
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    length: float = 1.0
    optimiser: Literal["sgd", "muon"] = "sgd"
    # Convolution kernels work on whole vectors of filters, so 36 cost as much as 40.
    filter_multiple: int = 1

    @property
    def views(self) -> tuple[tuple[int, ...], ...]:
        """The axes of an NCHW batch to flip for each view that a prediction averages."""
        flips = {"mirror": ((), (3,)), "rotate": ((), (3,), (2,), (2, 3))}
        return flips.get(self.augmentation, ((),))
