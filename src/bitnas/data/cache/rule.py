"""The size and value range at which a dataset's images are stored."""

import math
from collections.abc import Sequence

import numpy as np

from bitnas.images.decoding import Header
from bitnas.images.picture import DECODING
from bitnas.images.preprocessing import Preprocessing
from bitnas.images.ranges import with_ranges

_SIDE = 128
_LARGE_SIDES = {1_500: 336, 10_000: 224}  # by the most training images
_SMALLEST_SIDE = 8
_STEP = 16


def choose_rule(
    headers: Sequence[Header], side: int | None, *, large: bool = False, decoding: int = DECODING
) -> Preprocessing:
    """The rule for these training images. Channels are settled once the pixels are seen."""
    height, width = (side, side) if side else _size(headers, large)
    return with_ranges(Preprocessing(height, width, 3, decoding=decoding), headers)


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
