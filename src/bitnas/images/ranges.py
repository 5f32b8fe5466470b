"""Black and white for deep images whose files do not state them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bitnas.images.picture import FIRST_DECODING, DeepPicture, Header, ImageError, Range

if TYPE_CHECKING:
    from bitnas.images.preprocessing import Preprocessing

_ODD_IMAGES = 0.05  # This share of a dataset may be on another scale without moving its range.
_ODD_FACTOR = 8
_DIM_PEAK = 1 / 16  # 12 bits in 16
_STRAY_SHARE = 0.01
_STRAY_VALUES = 3  # one pixel of a tiny colour image
_ROWS_AT_ONCE = 256


def plain_extremes(values: NDArray[Any]) -> Range:
    return float(values.min()), float(values.max())


def extremes(values: NDArray[Any]) -> Range:
    """The lowest and the highest value, apart from a sensor's hot or dead pixels and lines."""
    low, high = plain_extremes(values)
    if min(values.shape[:2]) < 2 or not math.isfinite(high - low):
        return low, high
    floor, peak = _of_patches(values, np.maximum, min), _of_patches(values, np.minimum, max)
    margin = max(abs(floor), abs(peak), abs(peak - floor))
    if not margin or (low >= floor - margin and high <= peak + margin):
        return low, high
    strays = _outside(values, floor - margin, peak + margin)
    if _are_many(strays):
        return low, high
    return plain_extremes(values[~strays])


def with_ranges(rule: "Preprocessing", headers: Sequence[Header]) -> "Preprocessing":
    """The rule with the value ranges that these training images call for."""
    odd = 0 if rule.decoding == FIRST_DECODING else _ODD_IMAGES
    (integers, dim), (floats, dim_floats) = (
        _learn([h.extremes for h in headers if h.extremes and h.is_float == kind], kind, odd)
        for kind in (False, True)
    )
    dim_peak = min(dim, dim_floats) if integers or floats else 0.0
    return replace(rule, value_range=integers, float_range=floats, dim_peak=dim_peak)


def black_and_white(picture: DeepPicture, rule: "Preprocessing") -> Range:
    """The file's range, or else the dataset's. An image on another scale is refused."""
    values = picture.values
    if not np.isfinite(plain_extremes(values)).all():
        raise ImageError("holds values that are not numbers (NaN or infinity)")
    if picture.stated_range:
        return picture.stated_range
    low, high = extremes(values)
    if learned := rule.float_range if picture.is_float else rule.value_range:
        black, white = learned
        margin = white - black
        is_dim = low < high and _reach((low, high)) <= rule.dim_peak * _reach(learned)
    elif _is_eight_bits_widened(values, low, high):
        return 0, 255
    else:
        black, white = (0, 1) if picture.is_float else (0, 65535)
        margin = white / 8  # room for a resize's overshoot, but not for a normalised tensor
        is_dim = not picture.is_float and high < 4096 and bool((values % np.int16(257)).any())
    if is_dim or _are_many(_outside(values, black - margin, white + margin)):
        raise ImageError(
            f"has values from {low:g} to {high:g} and states no range, where {black:g} to "
            f"{white:g} is expected; save it on that scale, or with 8 bits"
        )
    return black, white


def _learn(seen: list[Range], is_float: bool, odd: float) -> tuple[Range | None, float]:
    """The range, and the share of it that an image on this scale surely reaches."""
    if not seen:
        return None, _DIM_PEAK
    reaches = np.array([_reach(each) for each in seen])
    limit = _ODD_FACTOR * np.quantile(reaches, 1 - odd, method="lower") or np.inf
    lows, highs = np.array(seen)[reaches <= limit].T
    chosen = _usual_range(float(lows.min()), float(highs.max()), is_float)
    dimmest = np.quantile(reaches, odd, method="higher") / _reach(chosen)
    return chosen, min(_DIM_PEAK, 2.0 ** math.floor(math.log2(dimmest / 2))) if dimmest else 0.0


def _usual_range(low: float, high: float, is_float: bool) -> Range:
    """The smallest usual range that holds these values, so that new images rarely change it."""
    if low < 0:
        return low, high if high > low else low + 1
    if is_float and high < 16:
        return 0.0, 1.0 if high == 0 or 0.1 <= high <= 1 else high
    return 0.0, 4.0 ** max(4, math.ceil(math.log2(high + 1) / 2)) - 1  # 8, 10, 12, ... bits


def _of_patches(values: NDArray[Any], within: np.ufunc, among: Any) -> float:
    """The most extreme level that a whole 2x2 patch reaches, which no single pixel or line can."""
    found = []
    for top in range(0, len(values) - 1, _ROWS_AT_ONCE):
        rows = values[top : top + _ROWS_AT_ONCE + 1]
        patches = within(rows[1:], rows[:-1])
        patches = within(patches[:, 1:], patches[:, :-1])
        found += [float(patches.min()), float(patches.max())]
    return float(among(found))


def _is_eight_bits_widened(values: NDArray[Any], low: float, high: float) -> bool:
    """Whether this is what `astype(float)` or `astype(int)` makes of an ordinary image."""
    return values.itemsize > 2 and low >= 0 and 1 < high <= 255 and not (values % 1).any()


def _outside(values: NDArray[Any], low: float, high: float) -> NDArray[np.bool_]:
    outside: NDArray[np.bool_] = values < low
    outside |= values > high
    return outside


def _are_many(marked: NDArray[np.bool_]) -> bool:
    return bool(np.count_nonzero(marked) > max(_STRAY_SHARE * marked.size, _STRAY_VALUES))


def _reach(ends: Range) -> float:
    return max(map(abs, ends))
