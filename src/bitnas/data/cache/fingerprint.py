"""What is kept of a picture in order to recognise it, and copies of it."""

import math
import struct

import cv2
import numpy as np
from PIL import Image

from bitnas.storage import digest

OUTLINE_SIDE = 8
WAVES = 16

_ID_SIDE = 256
_THUMBNAIL_SIDE = 64
_COLOUR_LEVELS = 4  # Lossy formats tint grey by less than this.
_SHAPE = struct.Struct("<3H")


def fingerprint(image: Image.Image) -> tuple[str, Image.Image, bytes]:
    """An ID that survives lossless re-saving, a thumbnail, and a tiny grey outline."""
    across, down = (math.ceil(side / _ID_SIDE) for side in image.size)
    reduced, _ = without_false_colour(image.reduce((across, down)))
    thumbnail = reduced.resize(
        (min(image.width, _THUMBNAIL_SIDE), min(image.height, _THUMBNAIL_SIDE)),
        Image.Resampling.BILINEAR,
        box=(0, 0, image.width / across, image.height / down),
    )
    outline = thumbnail.convert("L").resize((OUTLINE_SIDE,) * 2, Image.Resampling.BILINEAR)
    return digest(repr(image.size), pack(reduced)), thumbnail, outline.tobytes()


def wave_signs(thumbnail: Image.Image) -> bytes:
    """The signs of the picture's cosine waves, which resizing, saving and re-lighting keep."""
    grey = np.asarray(thumbnail.convert("L")).astype(np.float32)
    square = cv2.resize(grey, (2 * WAVES, 2 * WAVES), interpolation=cv2.INTER_LINEAR)
    return np.packbits(cv2.dct(square)[:WAVES, :WAVES] > 0).tobytes()


def without_false_colour(image: Image.Image) -> tuple[Image.Image, bool]:
    """Mode L if the image is only grey stored as RGB; and whether it has visible colour."""
    if image.mode == "L":
        return image, False
    red, green, blue = cv2.split(np.asarray(image))
    tint = max(cv2.norm(band, green, cv2.NORM_INF) for band in (red, blue))
    return (image if tint else image.convert("L")), tint > _COLOUR_LEVELS


def pack(image: Image.Image) -> bytes:
    return _SHAPE.pack(*image.size, len(image.mode)) + image.tobytes()


def unpack(data: bytes) -> Image.Image:
    width, height, channels = _SHAPE.unpack_from(data)
    return Image.frombytes("L" if channels == 1 else "RGB", (width, height), data[_SHAPE.size :])
