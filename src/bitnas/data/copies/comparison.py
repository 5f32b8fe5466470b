"""Whether two thumbnails show one picture, or only look alike.

Resizing changes sharpness, which a small linear fit takes out. Lossy saving adds faint, fine noise.
Anything else that differs, such as one digit in a table or a shade in an X-ray, is content.
"""

from functools import lru_cache
from operator import le
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.float32]


class Difference(NamedTuple):
    peak: float  # the largest local difference, in grey levels
    broad: float  # the RMS difference after a wide blur, in grey levels
    share: float  # the RMS difference as a share of the pictures' own detail
    tint: float  # the largest difference in colour after a wide blur


def is_copy(first: Image.Image, second: Image.Image, *, lossy: bool) -> bool:
    """`lossy` says that one of the files is. Only then may noise rival a faint picture's detail."""
    limits = Difference(peak=11, broad=2.5, share=0.7 if lossy else 0.2, tint=14)
    return all(map(le, difference(first, second), limits))


def difference(first: Image.Image, second: Image.Image) -> Difference:
    size = min(first.width, second.width), min(first.height, second.height)
    a, b = (image.resize(size, Image.Resampling.LANCZOS) for image in (first, second))
    x, y = (np.asarray(image.convert("L"), np.float32) for image in (a, b))
    mean = _blur((x + y) / 2, 0.7)
    change = _blur(x - y, 0.7).ravel()
    down, across = (_blur_matrix(side, 0.7) for side in mean.shape)
    softening = np.stack([(down @ mean - mean).ravel(), (mean @ across.T - mean).ravel()])
    weights = np.linalg.solve(softening @ softening.T + np.eye(2), softening @ change)
    residual = (change - weights @ softening).reshape(mean.shape)
    tint = 0.0
    if "RGB" in (a.mode, b.mode):
        chroma = [np.asarray(image.convert("YCbCr"), np.float32)[..., 1:] for image in (a, b)]
        tint = float(np.abs(_blur((chroma[0] - chroma[1]).transpose(2, 0, 1), 2)).max())
    return Difference(
        peak=float(np.abs(residual).max()),
        broad=_rms(_blur(residual, 2)),
        share=_rms(residual) / max(_rms(mean - _blur(mean, 2)), 1e-3),
        tint=tint,
    )


def _blur(plane: Plane, sigma: float) -> Plane:
    height, width = plane.shape[-2:]
    blurred: Plane = _blur_matrix(height, sigma) @ plane @ _blur_matrix(width, sigma).T
    return blurred


@lru_cache(maxsize=256)
def _blur_matrix(side: int, sigma: float) -> Plane:
    steps = np.subtract.outer(np.arange(side), np.arange(side)) / sigma
    weights = np.where(np.abs(steps) < 4, np.exp(-(steps**2) / 2), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _rms(plane: Plane) -> float:
    return float(np.linalg.norm(plane) / plane.size**0.5)
