"""The one way from an image file to a network's input, in training, `predict` and `serve`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bitnas.images.decoding import decode
from bitnas.images.picture import DeepPicture, ImageError, Range

__all__ = ["RESIZE_RULE", "ImageError", "Preprocessing", "preprocess"]

RESIZE_RULE = (
    "Turn the image upright by its EXIF orientation, lay any transparency over white, and convert "
    "it to 8-bit RGB. Stretch it, without padding, with Pillow's "
    "resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2.0). "
    'For one channel, then convert("L").'
)


@dataclass(frozen=True)
class Preprocessing:
    """A model's input size, and black and white for deep images whose files state no range.

    `value_range` is for integer images and `float_range` for floating-point ones. Each is None
    if the training data held no such image; the type's usual range then applies.
    """

    height: int
    width: int
    channels: int
    value_range: tuple[float, float] | None = None
    float_range: tuple[float, float] | None = None


def preprocess(content: bytes, rule: Preprocessing) -> NDArray[np.uint8]:
    """An image file's bytes as a [height, width, channels] array. Raises `ImageError`."""
    return with_channels(stretch(to_eight_bits(decode(content), rule), rule), rule.channels)


def to_eight_bits(picture: Image.Image | DeepPicture, rule: Preprocessing) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture
    if not np.isfinite(picture.values).all():
        raise ImageError("holds values that are not numbers (NaN or infinity)")
    black, white = picture.stated_range or _unstated_range(picture, rule)
    levels = (picture.values.astype(np.float32) - black) * (255 / (white - black))
    grey = np.rint(levels.clip(0, 255)).astype(np.uint8)
    return Image.fromarray(255 - grey if picture.inverted else grey)


def stretch(image: Image.Image, rule: Preprocessing) -> Image.Image:
    # JPEG's draft mode would be faster, but a JPEG and its lossless copy would then differ.
    return image.resize((rule.width, rule.height), Image.Resampling.BILINEAR, reducing_gap=2.0)


def with_channels(image: Image.Image, channels: int) -> NDArray[np.uint8]:
    return np.atleast_3d(np.array(image.convert("L" if channels == 1 else "RGB")))


def _unstated_range(picture: DeepPicture, rule: Preprocessing) -> Range:
    """The dataset's range. An image that is plainly on another scale is refused, not guessed."""
    values = picture.values
    learned = rule.float_range if picture.is_float else rule.value_range
    black, white = learned or ((0, 1) if picture.is_float else (0, 65535))
    span = white - black
    overflows = np.mean((values < black - span) | (values > white + span)) > 0.01
    # Without a learned range, 12 bits in 16 would be read as an almost black image.
    underfills = not (learned or picture.is_float) and values.max() < 4096 and (values % 257).any()
    if overflows or underfills:
        raise ImageError(
            f"has values from {values.min():g} to {values.max():g} and states no range, where "
            f"{black:g} to {white:g} is expected; save it on that scale, or with 8 bits"
        )
    return black, white
