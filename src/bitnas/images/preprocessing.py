"""The one way from an image file to a network's input, in training, `predict` and `serve`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bitnas.images.decoding import decode
from bitnas.images.picture import DECODING, FIRST_DECODING, DeepPicture, ImageError, Range
from bitnas.images.ranges import black_and_white

__all__ = ["RESIZE_RULE", "ImageError", "Preprocessing", "preprocess"]

RESIZE_RULE = (
    "Turn the image upright by its EXIF orientation, lay any transparency over white, and convert "
    "it to 8-bit RGB. Stretch it, without padding, with Pillow's "
    "resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2.0). "
    'For one channel, then convert("L").'
)
_REDUCING_GAP = 2
_BAND_PIXELS = 2**20


@dataclass(frozen=True)
class Preprocessing:
    """A model's input size, and black and white for deep images whose files state no range.

    `value_range` is for integer images and `float_range` for floating-point ones. Each is None
    if the training data held no such image; the type's usual range then applies. An image that
    reaches no more than `dim_peak` of its range is on another scale.
    """

    height: int
    width: int
    channels: int
    value_range: tuple[float, float] | None = None
    float_range: tuple[float, float] | None = None
    # Stored digests hold the repr, and the pixels beside it already show what these two change.
    dim_peak: float = field(default=0.0, repr=False)
    decoding: int = field(default=DECODING, repr=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """A rule as it was stored, by this release or an earlier one. Other keys are ignored."""
        known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
        values = {key: tuple(it) if isinstance(it, list) else it for key, it in known.items()}
        stored: dict[str, Any] = {"decoding": FIRST_DECODING, **values}
        return cls(**stored)


def preprocess(content: bytes, rule: Preprocessing) -> NDArray[np.uint8]:
    """An image file's bytes as a [height, width, channels] array. Raises `ImageError`."""
    return with_channels(stretch(decode(content, rule.decoding), rule), rule.channels)


def stretch(picture: Image.Image | DeepPicture, rule: Preprocessing) -> Image.Image:
    """`RESIZE_RULE`, with Pillow's first step taken apart so that no full-size copy is made."""
    width, height = picture.size
    across = width // (rule.width * _REDUCING_GAP) or 1
    down = height // (rule.height * _REDUCING_GAP) or 1
    return to_eight_bits(picture, rule, (across, down)).resize(
        (rule.width, rule.height), Image.Resampling.BILINEAR, (0, 0, width / across, height / down)
    )


def to_eight_bits(
    picture: Image.Image | DeepPicture, rule: Preprocessing, shrink: tuple[int, int] = (1, 1)
) -> Image.Image:
    """An opaque image of mode L or RGB, smaller by the factors `shrink` across and down."""
    if isinstance(picture, DeepPicture):
        scaled = partial(_scaled_rows, picture, black_and_white(picture, rule))
        return _by_bands(scaled, picture.size, shrink)
    if picture.mode in ("L", "RGB") and not picture.has_transparency_data:
        return picture if shrink == (1, 1) else picture.reduce(shrink)
    return _by_bands(partial(_cropped_rows, picture), picture.size, shrink)


def with_channels(image: Image.Image, channels: int) -> NDArray[np.uint8]:
    return np.atleast_3d(np.array(image.convert("L" if channels == 1 else "RGB")))


def _by_bands(
    rows: Callable[[int, int], Image.Image], size: tuple[int, int], shrink: tuple[int, int]
) -> Image.Image:
    (width, height), (across, down) = size, shrink
    step = max(_BAND_PIXELS // (width * down), 1) * down
    whole = band = _opaque(rows(0, min(step, height))).reduce(shrink)
    if step < height:
        whole = Image.new(band.mode, (-(-width // across), -(-height // down)))
        whole.paste(band)
    for top in range(step, height, step):
        whole.paste(_opaque(rows(top, min(top + step, height))).reduce(shrink), (0, top // down))
    return whole


def _cropped_rows(image: Image.Image, top: int, bottom: int) -> Image.Image:
    return image.crop((0, top, image.width, bottom))


def _scaled_rows(picture: DeepPicture, ends: Range, top: int, bottom: int) -> Image.Image:
    black, white = ends
    levels = (picture.values[top:bottom].astype(np.float32) - black) * (255 / (white - black))
    grey = np.rint(levels.clip(0, 255)).astype(np.uint8)
    image = Image.fromarray(255 - grey if picture.inverted else grey)
    if picture.opacity is not None:
        image.putalpha(Image.fromarray(picture.opacity[top:bottom]))
    return image


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)
