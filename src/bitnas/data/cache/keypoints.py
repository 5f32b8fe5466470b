"""Spots that can be found again at any place, angle and scale, and the patches around them.

This is SIFT's method in outline. OpenCV's own takes three times as long, which would make it
most of the cost of reading a dataset, and finds fewer copies of documents.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]
Points = NDArray[np.complex64]

PATCH_SIDE = 8

_MOST = 56
_SCALES = 1.1 * 1.28 ** np.arange(6)
_STEPS = np.arange(PATCH_SIDE) - (PATCH_SIDE - 1) / 2
_GRID = (_STEPS + 1j * _STEPS[:, None]).ravel().astype(np.complex64)
_WINDOW = np.exp(-(np.abs(_GRID) ** 2) / 32)
_BLURS = np.sqrt(np.diff(_SCALES**2, prepend=0)).tolist()  # from each scale to the next
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def blur(plane: Plane, sigma: float) -> Plane:
    side = 2 * round(2.2 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(plane, (side, side), sigma), np.float32)


def keypoints(grey: NDArray[np.uint8]) -> tuple[Points, NDArray[np.int8]]:
    """Best first: x + iy and an arrow of the spot's size and direction; its patch, set upright."""
    height, width = grey.shape
    levels = [grey.astype(np.float32)]
    for step in _BLURS:
        levels.append(blur(levels[-1], step))
    smooth = np.concatenate(levels[1:])  # One tall plane lets one call serve every scale.
    bands = smooth[:-height] - smooth[height:]
    places, level = _spots(bands, height)

    def patches(plane: Plane, arrows: Points) -> Plane:
        at = places[:, None] + arrows[:, None] * _GRID
        rows = at.imag.clip(0, height - 1) + (level[:, None] * height).astype(np.float32)
        return np.asarray(cv2.remap(plane, at.real.clip(0, width - 1), rows, cv2.INTER_LINEAR))

    if not len(places):
        return np.empty((0, 2), np.complex64), np.empty((0, PATCH_SIDE**2), np.int8)
    sizes = _SCALES[level].astype(np.complex64)
    uphill = patches(smooth, sizes) @ (_GRID * _WINDOW)
    arrows = sizes * np.exp(1j * np.angle(uphill))
    found = patches(bands, arrows)
    found = (found - found.mean(axis=1, keepdims=True)) * _WINDOW
    found *= 250 / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-6)
    return np.column_stack([places, arrows]), found.clip(-127, 127).astype(np.int8)


def _spots(bands: Plane, height: int) -> tuple[Points, NDArray[np.intp]]:
    """The peaks and pits that are roundest, and strongest for their surroundings."""
    width, values, strength = bands.shape[1], bands.ravel(), np.abs(bands)
    at = np.flatnonzero((strength == cv2.dilate(strength, _NEIGHBOURS)) & (strength > 0.05))
    level, y, x = np.unravel_index(at, (len(bands) // height, height, width))
    room = np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y))
    at, level, y, x, room = np.array([at, level, y, x, room])[:, room > 0]
    around = values[at + (np.arange(-1, 2)[:, None] * width + np.arange(-1, 2))[..., None]]
    xx, yy = (ends[0] + ends[2] - 2 * ends[1] for ends in (around[1], around[:, 1]))
    xy = (around[0, 0] + around[2, 2] - around[0, 2] - around[2, 0]) / 4
    contrast = cv2.blur(strength[2 * height : 3 * height], (19, 19))[y, x] + 0.3
    # Another crop would show a spot near the edge with other surroundings.
    weight = np.minimum(_SCALES[level], room / 3.5) ** 2 / contrast
    merit = (xx * yy - xy * xy) * weight**2
    best = np.argsort(-merit)[: min(_MOST, np.count_nonzero(merit > 0))]
    dx = (around[1, 0, best] - around[1, 2, best]) / (2 * xx[best])
    dy = (around[0, 1, best] - around[2, 1, best]) / (2 * yy[best])
    return (x[best] + dx + 1j * (y[best] + dy)).astype(np.complex64), level[best]
