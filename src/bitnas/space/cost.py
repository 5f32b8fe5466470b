"""How long a design takes to train, and how to make it cheaper."""

import math
from collections.abc import Iterator
from dataclasses import replace

from bitnas.space.design import Design, Shape
from bitnas.space.layout import MIN_SIDE, lay_out

# Roughly one laptop core. Only the ratios matter much: a timed search measures its own pace.
_SECONDS_A_FLOP = 5e-11
_SECONDS_AN_ACTIVATION = 7e-9
_SECONDS_A_STORED_PIXEL = 1e-8
_SECONDS_A_STEP = 1e-3
_SECONDS_A_LAYER_STEP = 2.5e-4
_SECONDS_A_PARAMETER_STEP = 2e-8


def seconds_per_image(design: Design, image: Shape) -> float:
    """An estimate of the time to train on one image once."""
    layout = lay_out(design, image)
    step = (
        _SECONDS_A_STEP
        + _SECONDS_A_LAYER_STEP * len(layout.layers)
        + _SECONDS_A_PARAMETER_STEP * layout.parameters
    )
    return (
        _SECONDS_A_FLOP * layout.flops
        + _SECONDS_AN_ACTIVATION * layout.activations
        + _SECONDS_A_STORED_PIXEL * math.prod(image)
        + step / design.batch_size
    )


def shrink(
    design: Design, image: Shape, *, parameters: float, seconds: float, keep_resolution: bool
) -> Design:
    """The design, cut down step by step until it is within both limits or can go no smaller."""

    def shares(candidate: Design) -> tuple[float, float]:
        size = lay_out(candidate, image).parameters
        return size / parameters, seconds_per_image(candidate, image) / seconds

    def excess(candidate: Design) -> float:
        return math.prod(max(share, 1.0) for share in shares(candidate))

    while (current := excess(design)) > 1:
        steps = _one_step_smaller(design, keep_resolution)
        if not (smaller := [step for step in steps if excess(step) < current]):
            break
        # Of the steps that are enough, the one that gives up least.
        design = min(smaller, key=lambda step: (excess(step), -max(shares(step))))
    return design


def _one_step_smaller(design: Design, keep_resolution: bool) -> Iterator[Design]:
    fewer = min(int(design.filters * 0.8), design.filters - design.filter_multiple)
    yield replace(design, filters=max(5, fewer))
    yield replace(design, conv_layers=max(1, design.conv_layers - 1))
    yield replace(design, neurons=max(4, int(design.neurons * 0.8)))
    yield replace(design, dense_layers=max(1, design.dense_layers - 1))
    yield replace(design, kernel_size=3)
    yield replace(design, pool_stride=2)
    yield replace(design, widening=1.0)
    yield replace(design, head="average")
    yield replace(design, batch_size=32)
    if not keep_resolution:
        yield replace(design, resolution=max(MIN_SIDE, int(design.resolution * 0.85)))
