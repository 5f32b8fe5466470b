"""A mistaken image, plain and under its Grad-CAM map, as PNG."""

from io import BytesIO

import numpy as np
from matplotlib import colormaps
from PIL import Image

from bitnas.report.summary import Mistake

_MOST_PIXELS = 192 * 192  # by area, so that a line of text stays legible


def draw_thumbnails(mistake: Mistake) -> tuple[bytes, bytes]:
    height, width, _ = mistake.image.shape
    scale = min(1, (_MOST_PIXELS / (height * width)) ** 0.5)
    size = (round(width * scale), round(height * scale))
    plain = Image.fromarray(np.broadcast_to(mistake.image, (height, width, 3))).resize(size)
    attention = Image.fromarray(mistake.attention).resize(size, Image.Resampling.BILINEAR)
    heat = Image.fromarray(colormaps["inferno"](np.asarray(attention), bytes=True)[..., :3])
    # Over grey, so that the image's own colours are not mistaken for attention.
    return _png(plain), _png(Image.blend(plain.convert("L").convert("RGB"), heat, 0.55))


def _png(image: Image.Image) -> bytes:
    buffer = BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
