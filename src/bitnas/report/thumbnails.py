"""An image, plain or under its heat map, small enough to put hundreds in a page."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image

# By area, so that a line of text stays legible.
LARGE, SMALL = 192 * 192, 128 * 128
# Smaller images are shown enlarged, where JPEG's blocks would pass for detail.
_MOST_LOSSLESS_PIXELS = 48 * 48


def thumbnail(
    image: NDArray[np.uint8], most_pixels: int, attention: NDArray[np.float32] | None = None
) -> str:
    """A data URI."""
    height, width, channels = image.shape
    scale = min(1, (most_pixels / (height * width)) ** 0.5)
    size = (round(width * scale), round(height * scale))
    shown = Image.fromarray(image if channels == 3 else image[..., 0]).resize(size)
    if attention is not None:
        shown = under_heat(shown, attention)
    kind, buffer = "png" if height * width <= _MOST_LOSSLESS_PIXELS else "jpeg", BytesIO()
    shown.save(buffer, kind, compress_level=3, quality=82)
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"


def under_heat(image: Image.Image, attention: NDArray[np.float32]) -> Image.Image:
    spread = Image.fromarray(attention).resize(image.size, Image.Resampling.BILINEAR)
    heat = Image.fromarray(colormaps["inferno"](np.asarray(spread), bytes=True)[..., :3])
    # Over grey, so that the image's own colours are not mistaken for attention.
    return Image.blend(image.convert("L").convert("RGB"), heat, 0.55)
