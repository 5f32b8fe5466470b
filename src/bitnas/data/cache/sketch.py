"""A small grey version of a picture, and its keypoints, by which altered copies are found."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import threadpool_limits

from bitnas.data.cache.keypoints import PATCH_SIDE, Points, keypoints

Grey = NDArray[np.uint8]

_SIDE = 80
_FEWEST_PIXELS = 20 * 20  # In fewer, different things look the same once turned or shifted.
_BLACK = 12
_HEAD = struct.Struct("<3H2f")


@dataclass(frozen=True)
class Sketch:
    grey: Grey  # in the picture's own shape, stretched over 1 to 255; padding is 0
    tint: tuple[float, float]  # by how much blue and red exceed green
    points: Points
    patches: NDArray[np.int8]

    def pack(self) -> bytes:
        head = _HEAD.pack(*self.grey.shape, len(self.points), *self.tint)
        return head + b"".join(a.tobytes() for a in (self.points, self.patches, self.grey))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        height, width, count, blue, red = _HEAD.unpack_from(data)
        points = np.frombuffer(data, np.complex64, 2 * count, _HEAD.size).reshape(-1, 2)
        start = _HEAD.size + points.nbytes
        patches = np.frombuffer(data, np.int8, count * PATCH_SIDE**2, start)
        grey = np.frombuffer(data, np.uint8, offset=start + patches.size).reshape(height, width)
        return cls(grey, (blue, red), points, patches.reshape(-1, PATCH_SIDE**2))


def sketch(image: Image.Image, thumbnail: Image.Image) -> Sketch | None:
    """None for an image that is too small to be recognised once altered."""
    if (area := image.width * image.height) < _FEWEST_PIXELS:
        return None
    zoom = min(_SIDE / math.sqrt(area), 1.5 if area < 48**2 else 1)
    width, height = (max(round(length * zoom), 1) for length in image.size)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    grey = cv2.resize(np.asarray(image.convert("L")), (width, height), interpolation=method)
    stretched = np.zeros((height, width), np.uint8)
    cv2.normalize(
        grey, stretched, 1, 255, cv2.NORM_MINMAX, mask=_unpadded(np.asarray(grey, np.uint8))
    )
    red, green, blue = cv2.mean(np.asarray(thumbnail))[:3] if thumbnail.mode == "RGB" else (0, 0, 0)
    return Sketch(stretched, (blue - green, red - green), *keypoints(filled(stretched)))


def filled(grey: Grey) -> Grey:
    """With padding in the picture's mean shade, so that its edge does not pass for detail."""
    return grey if grey.all() else np.where(grey, grey, np.uint8(cv2.mean(grey, grey)[0]))


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Our own threads share out the pictures. On such small arrays, a library's would only spin."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


def _unpadded(grey: Grey) -> Grey | None:
    """A mask without the black or white that turning, shifting or letterboxing leaves around."""
    corners = grey[0, 0], grey[0, -1], grey[-1, 0], grey[-1, -1]
    if min(corners) > _BLACK and max(corners) < 255 - _BLACK:
        return None
    lit = ((grey if min(corners) <= _BLACK else ~grey) > _BLACK).view(np.uint8)
    if (count := np.count_nonzero(lit)) < grey.size / 4:
        return None
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.fillConvexPoly(np.zeros_like(grey), cv2.convexHull(np.concatenate(outlines)), 1)
    inner = np.asarray(cv2.erode(hull, np.ones((5, 5), np.uint8)), np.uint8)
    # What lies between the lit parts is a background, against which their outlines are the detail.
    return inner if count > 0.9 * np.count_nonzero(hull) and inner.any() else None
