"""One network of the paper's kind, how it is trained, and what it costs."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from bitnas.space.family import Cost, Design, Signature
from bitnas.space.scratch.layout import MIN_SIDE, lay_out

# Only the ratios matter much: a timed search measures its own pace.
_SECONDS_A_FLOP = 5e-11
_SECONDS_AN_ACTIVATION = 7e-9
_SECONDS_A_STORED_PIXEL = 1e-8
_SECONDS_A_STEP = 1e-3
_SECONDS_A_LAYER_STEP = 2.5e-4
_SECONDS_A_PARAMETER_STEP = 2e-8
_MILLISECONDS_A_NETWORK = 0.05
_MILLISECONDS_A_FLOP = 1e-8
_MILLISECONDS_AN_ACTIVATION = 5e-7
_MILLISECONDS_A_STORED_PIXEL = 3e-6


@dataclass(frozen=True)
class ScratchDesign(Design):
    family: ClassVar[str] = "scratch"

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

    def cost(self, signature: Signature) -> Cost:
        layout = lay_out(self, signature)
        step = (
            _SECONDS_A_STEP
            + _SECONDS_A_LAYER_STEP * len(layout.layers)
            + _SECONDS_A_PARAMETER_STEP * layout.parameters
        )
        seconds = (
            _SECONDS_A_FLOP * layout.flops
            + _SECONDS_AN_ACTIVATION * layout.activations
            + _SECONDS_A_STORED_PIXEL * math.prod(signature.image)
            + step / self.batch_size
        )
        a_view = (
            _MILLISECONDS_A_FLOP * layout.flops + _MILLISECONDS_AN_ACTIVATION * layout.activations
        )
        latency = (
            _MILLISECONDS_A_NETWORK
            + len(self.views) * a_view
            + _MILLISECONDS_A_STORED_PIXEL * math.prod(signature.image)
        )
        return Cost(layout.parameters, len(self.views) * layout.flops, seconds, latency)

    def epochs(self, images: int) -> float:
        """A small dataset needs more passes than a large one, though fewer steps."""
        return self.length * min(100, 1000 / math.sqrt(images))

    def key(self, signature: Signature, epochs: float) -> str:
        training = (
            *(lay_out(self, signature), epochs),
            *(self.batch_size, self.learning_rate, self.optimiser, self.weight_decay),
            *(self.augmentation, self.normalisation, self.head, self.label_smoothing),
        )
        return hashlib.sha256(repr(training).encode()).hexdigest()[:16]

    def smaller(self, keep_resolution: bool) -> Iterator[Self]:
        fewer = min(int(self.filters * 0.8), self.filters - self.filter_multiple)
        yield replace(self, filters=max(5, fewer))
        yield replace(self, conv_layers=max(1, self.conv_layers - 1))
        yield replace(self, neurons=max(4, int(self.neurons * 0.8)))
        yield replace(self, dense_layers=max(1, self.dense_layers - 1))
        yield replace(self, kernel_size=3)
        yield replace(self, pool_stride=2)
        yield replace(self, widening=1.0)
        yield replace(self, head="average")
        yield replace(self, batch_size=32)
        if not keep_resolution:
            yield replace(self, resolution=max(MIN_SIDE, int(self.resolution * 0.85)))

    def with_length(self, length: float) -> Self:
        return replace(self, length=length)

    def drawn(self, signature: Signature) -> list[tuple[str, str, tuple[int, ...]]]:
        layout = lay_out(self, signature)
        drawn = [("input", f"{self.normalisation} normalisation", tuple(layout.input))]
        for layer in layout.layers:
            flat = layer.kind == "head" or len(drawn[-1][2]) == 1
            drawn.append((layer.kind, layer.label, layer.shape[: 1 if flat else 3]))
        return drawn
