"""The size and value range at which a dataset's images are stored."""

import math
from collections.abc import Sequence

import numpy as np

from bitnas.images.decoding import Header
from bitnas.images.picture import Range
from bitnas.images.preprocessing import Preprocessing

_SIDE = 128
_LARGE_SIDES = {1_500: 336, 10_000: 224}  # by the most training images
_SMALLEST_SIDE = 8
_STEP = 16


def choose_rule(
    headers: Sequence[Header], side: int | None, *, large: bool = False
) -> Preprocessing:
    """The rule for these training images. Channels are settled once the pixels are seen."""
    height, width = (side, side) if side else _size(headers, large)
    integers, floats = (
        _covering_range([h.extremes for h in headers if h.extremes and h.is_float == kind], kind)
        for kind in (False, True)
    )
    return Preprocessing(height, width, 3, integers, floats)


def _size(headers: Sequence[Header], large: bool) -> tuple[int, int]:
    """The median image's shape, shrunk if it has too many pixels."""
    sides = [side for most, side in _LARGE_SIDES.items() if large and len(headers) <= most]
    limit = max(sides, default=_SIDE) ** 2
    aspect = float(np.median([header.width / header.height for header in headers]))
    area = min(float(np.median([h.width * h.height for h in headers])), limit)
    height = max(min(round(math.sqrt(area / aspect)), limit // _SMALLEST_SIDE), _SMALLEST_SIDE)
    width = max(min(round(math.sqrt(area * aspect)), limit // height), _SMALLEST_SIDE)
    is_own_size = all((h.height, h.width) == (height, width) for h in headers)
    if area > _SIDE**2 and min(height, width) > 4 * _STEP and not is_own_size:
        # In steps, so that a few new images rarely change the size and outdate cached features.
        return height - height % _STEP, width - width % _STEP
    return height, width


def _covering_range(extremes: list[Range], is_float: bool) -> Range | None:
    """The smallest usual range that holds all values, so that new images rarely change it."""
    if not extremes:
        return None
    low, high = min(low for low, _ in extremes), max(high for _, high in extremes)
    if low < 0:
        return float(low), float(high if high > low else low + 1)
    if is_float and high < 16:
        return 0.0, 1.0 if high == 0 or 0.1 <= high <= 1 else high
    return 0.0, 4.0 ** max(4, math.ceil(math.log2(high + 1) / 2)) - 1  # 8, 10, 12, ... bits
