"""The layers that a design has on images of a given shape, and what they cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal

from bitnas.space.family import Shape, Signature

if TYPE_CHECKING:
    from bitnas.space.scratch.design import ScratchDesign

MIN_SIDE = 8
MAX_WIDENING = 6
# The paper's few neurons suit one output. With more, a dense layer grows by up to this many.
MOST_EXTRA_NEURONS = 128


@dataclass(frozen=True)
class Layer:
    kind: Literal["convolution", "pool", "dropout", "head", "dense", "output"]
    source: Shape
    shape: Shape
    kernel: int = 1
    stride: int = 1
    residual: bool = False
    label: str = field(default="", repr=False)  # Not in the repr, which names stored trainings.

    @property
    def weights(self) -> int:
        if self.kind in ("convolution", "dense", "output"):
            return self.source.channels * self.shape.channels * self.kernel**2
        return 0

    @property
    def parameters(self) -> int:
        """Weights, plus a batch norm's two numbers a filter or a dense layer's one a neuron."""
        extra = {"convolution": 2, "dense": 1, "output": 1}.get(self.kind, 0)
        return self.weights + extra * self.shape.channels

    @property
    def flops(self) -> int:
        return 2 * self.weights * self.shape.height * self.shape.width


@dataclass(frozen=True)
class Layout:
    input: Shape
    layers: tuple[Layer, ...]

    @cached_property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @cached_property
    def flops(self) -> int:
        """For one forward pass of one image, counting a multiply-add as two."""
        return sum(layer.flops for layer in self.layers)

    @cached_property
    def activations(self) -> int:
        return sum(math.prod(layer.shape) for layer in self.layers)


@lru_cache(maxsize=256)
def lay_out(design: "ScratchDesign", signature: Signature) -> Layout:
    source = _input_shape(design, signature.image)
    return Layout(source, tuple(_layers(design, source, signature.outputs)))


def _input_shape(design: "ScratchDesign", image: Shape) -> Shape:
    """About `resolution` squared pixels, and never more than the image has."""
    if design.aspect == "square":
        height, width = design.resolution, design.resolution
    else:
        scale = design.resolution / math.sqrt(image.height * image.width)
        height, width = round(image.height * scale), round(image.width * scale)
    return Shape(
        image.channels,
        min(image.height, max(MIN_SIDE, height)),
        min(image.width, max(MIN_SIDE, width)),
    )


def _layers(design: "ScratchDesign", shape: Shape, outputs: int) -> Iterator[Layer]:
    # Dropout follows the last hidden layers, where it disturbs batch norm the least.
    first_dropout = design.conv_layers + design.dense_layers - design.dropout_layers + 1
    pooled_after = [
        max(1, pool * design.conv_layers // (design.pool_layers + 1))
        for pool in range(1, design.pool_layers + 1)
    ]
    halvings = 0
    for depth in range(1, design.conv_layers + 1):
        layer = _convolution(design, shape, halvings, first=depth == 1)
        yield layer
        shape = layer.shape
        for _ in range(pooled_after.count(depth)):
            if min(shape.height, shape.width) >= 2:
                height, width = ((side - 2) // design.pool_stride + 1 for side in shape[1:])
                source, shape = shape, Shape(shape.channels, height, width)
                label = f"max 2x2, stride {design.pool_stride}"
                yield Layer("pool", source, shape, 2, design.pool_stride, label=label)
                halvings += design.pool_stride == 2
        if depth >= first_dropout:
            yield Layer("dropout", shape, shape)

    features = {"flatten": math.prod(shape), "both": 2 * shape.channels}
    source, shape = shape, Shape(features.get(design.head, shape.channels), 1, 1)
    yield Layer("head", source, shape, label=design.head.replace("both", "average and max"))

    neurons = design.neurons + min(outputs - 1, MOST_EXTRA_NEURONS)
    for depth in range(design.conv_layers + 1, design.conv_layers + design.dense_layers + 1):
        source, shape = shape, Shape(neurons, 1, 1)
        yield Layer("dense", source, shape, label=str(neurons))
        if depth >= first_dropout:
            yield Layer("dropout", shape, shape)
    yield Layer("output", shape, Shape(outputs, 1, 1))


def _convolution(design: "ScratchDesign", source: Shape, halvings: int, *, first: bool) -> Layer:
    filters = round(design.filters * min(design.widening**halvings, MAX_WIDENING))
    if filters > design.filter_multiple:
        filters = design.filter_multiple * int(filters / design.filter_multiple + 0.5)
    stride = design.stem_stride if first else 1
    shape = Shape(filters, math.ceil(source.height / stride), math.ceil(source.width / stride))
    residual = design.residual and source == shape
    label = f"{design.kernel_size}x{design.kernel_size}, {filters}"
    label += f", stride {stride}" * (stride > 1) + ", residual" * residual
    return Layer("convolution", source, shape, design.kernel_size, stride, residual, label)
