"""Lays one picture on another, and measures how well their fine detail agrees.

Pictures of one kind share their outlines. Only copies share their texture as well.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from bitnas.data.cache.keypoints import Plane, blur
from bitnas.data.cache.sketch import Grey, Sketch, filled
from bitnas.data.copies.guesses import Warp

_LEAST_CORRELATION = 0.85
_LEAST_EVIDENCE = 500
_LEAST_OVERLAP = 0.25
_MOST_CLASH = 0.35
_PAPER = 180
_MOST_ZOOM = 3
_WORTH_A_LOOK = 0.35
_WORTH_REFINING = 0.5, 0.95
_OPPOSITE_TINTS = -1_000
_UNTURNED = 0.05
_RIM = np.ones((5, 5), np.uint8)
_REFINING = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.001


class Agreement(NamedTuple):
    correlation: float = 0
    spots: float = 0  # grows with the independent spots of detail compared; lines have none
    overlap: float = 0  # as a share of the smaller picture
    clash: float = 0  # the worst local difference in bold detail, for print alone

    @property
    def is_copy(self) -> bool:
        """Plain pictures agree by chance, so the less detail there is, the closer it must be."""
        evidence = -self.spots * math.log(max(1 - self.correlation, 0.01))
        return (
            self.correlation >= _LEAST_CORRELATION
            and evidence >= _LEAST_EVIDENCE
            and self.overlap >= _LEAST_OVERLAP
            and self.clash <= _MOST_CLASH
        )


def agreement(first: Sketch, second: Sketch, warp: Warp) -> Agreement:
    zoom = math.sqrt(abs(cv2.determinant(warp[:, :2])))
    if not 1 / _MOST_ZOOM < zoom < _MOST_ZOOM or np.dot(first.tint, second.tint) < _OPPOSITE_TINTS:
        return Agreement()
    if zoom < 1:  # Compare at the coarser of the two scales.
        first, second, zoom = second, first, 1 / zoom
        warp = np.asarray(cv2.invertAffineTransform(warp), np.float32)
    a = blur(filled(first.grey).astype(np.float32), 0.8)
    b = blur(filled(second.grey).astype(np.float32), 0.8 * zoom)
    masks = _inside(first.grey), _inside(second.grey)
    found = _compare(a, b, masks, warp)
    if _WORTH_REFINING[0] < found.correlation < _WORTH_REFINING[1]:
        with suppress(cv2.error):  # It did not converge.
            _, better = cv2.findTransformECCWithMask(
                a, b, *masks, warp.copy(), cv2.MOTION_AFFINE, _REFINING, 1
            )
            found = max(found, _compare(a, b, masks, np.asarray(better, np.float32)))
    # A copy of a photograph may bear a mark. Forms and formulas differ by no more than that.
    return found if found.clash and _is_print(first) else found._replace(clash=0)


def _is_print(picture: Sketch) -> bool:
    return max(map(abs, picture.tint)) < 8 and bool(np.median(filled(picture.grey)) > _PAPER)


def _compare(a: Plane, b: Plane, masks: tuple[Grey, Grey], warp: Warp) -> Agreement:
    size, back = a.shape[::-1], cv2.WARP_INVERSE_MAP
    shared = cv2.warpAffine(masks[1], warp, size, flags=back | cv2.INTER_NEAREST) * masks[0]
    if not (area := cv2.countNonZero(shared)):
        return Agreement()
    laid = np.asarray(cv2.warpAffine(b, warp, size, flags=back | cv2.INTER_LINEAR), np.float32)
    if _glance(a, laid, np.asarray(shared, np.uint8)) < _WORTH_A_LOOK:
        return Agreement()
    mask = shared.astype(np.float32)
    (x, bold), (y, other_bold) = _detail(a, mask), _detail(laid, mask)
    both = x + y
    dx, dy = (cv2.Sobel(both, -1, *order, scale=1 / 16) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (cv2.blur(product, (7, 7)) for product in (dx * dx, dy * dy, dx * dy))
    own, other = map(cv2.countNonZero, masks)
    # Turning and zooming blur the rim with what lay outside. Otherwise it may tell two forms apart.
    core = mask if np.abs(warp[:, :2] - np.eye(2)).max() < _UNTURNED else cv2.erode(mask, _RIM)
    return Agreement(
        correlation=float(np.vdot(x, y) / (np.linalg.norm(x) * np.linalg.norm(y) + 1e-6)),
        spots=float(np.sqrt(np.maximum(xx * yy - xy * xy, 0)).sum()),
        overlap=area / min(own, other / (abs(cv2.determinant(warp[:, :2])) + 1e-6)),
        clash=float(blur(np.asarray((bold - other_bold) ** 2 * core, np.float32), 1.5).max()),
    )


def _glance(a: Plane, b: Plane, mask: Grey) -> float:
    """A rough correlation, from the signs of the curvature, which spares most guesses the rest."""
    same = cv2.Laplacian(a, -1, ksize=3) * cv2.Laplacian(b, -1, ksize=3)
    return float(
        cv2.mean(np.clip(same, -1, 1), mask)[0]
        / (cv2.mean(np.minimum(abs(same), 1), mask)[0] + 1e-6)
    )


def _detail(plane: Plane, mask: Plane) -> tuple[Plane, Plane]:
    """Fine detail with its contrast evened out: first with faint texture, then without."""
    band = (plane - blur(plane * mask, 1.6) / (blur(mask, 1.6) + 1e-6)) * mask
    energy = blur(band * band, 2.5)
    return band / np.sqrt(energy + 1), band / np.sqrt(energy + 1 + 2 * energy.sum() / mask.sum())


def _inside(grey: Grey) -> Grey:
    lit, square = np.minimum(grey, 1), np.ones((3, 3), np.uint8)
    return np.asarray(cv2.erode(lit, square, borderValue=0), np.uint8)
