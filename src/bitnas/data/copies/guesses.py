"""Guesses at which pictures are copies, and at how one lies on the other.

Both methods look in FLANN's k-d trees, so that the cost grows almost in step with the images.
Among 39,000 keypoints, SciPy's KDTree took 190 times as long, or 8 times with `eps=2`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from bitnas.data.cache.keypoints import PATCH_SIDE, Points
from bitnas.data.cache.sketch import Grey, Sketch, filled

Vectors = NDArray[np.float32]
Warp = NDArray[np.float32]  # 2 x 3, from places in one picture to places in another

_GUESSES = 3  # for each picture, by each method
_WAVES = 12
_INDEXED_WAVES = 6
_LEAST_LIKENESS = 0.8
_DESCRIPTOR_WIDTH = 24
_ASKED = 32  # of each picture's best keypoints
_MATCHES = 7  # for each keypoint
_FEWEST_MATCHES = 3
_FEWEST_VOTES = 1.2
_SAMPLE = 20_000
# The eight ways to turn and mirror: whether to swap the axes, and each one's direction.
_TURNS = list(product((False, True), (1, -1), (1, -1)))
_MIRROR = np.arange(PATCH_SIDE**2).reshape(PATCH_SIDE, -1)[::-1].ravel()


class Guess(NamedTuple):
    query: int
    reference: int
    warp: Callable[[], Warp | None]  # not worked out for a pair that another guess has settled


class Layouts:
    """Whole pictures that are alike once turned or mirrored. This needs no sharp detail."""

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        self._sketches = sketches
        self._waves = np.stack([_waves(each.grey) for each in sketches])
        lowest = self._waves[:, :_INDEXED_WAVES, :_INDEXED_WAVES]
        self._nearest = _index(lowest.reshape(len(sketches), -1))

    def guesses(self, block: range) -> list[Guess]:
        views = turned(self._waves[block])
        lowest = views[..., :_INDEXED_WAVES, :_INDEXED_WAVES].reshape(-1, _INDEXED_WAVES**2)
        rows = self._nearest(lowest, _GUESSES + 1)[0].reshape(len(block), len(_TURNS), -1)
        likeness = np.einsum("qtyx,qtkyx->qtk", views, self._waves[rows])
        likeness[rows == np.array(block)[:, None, None]] = 0
        found = []
        for row in np.flatnonzero(likeness.max(axis=(1, 2)) >= _LEAST_LIKENESS).tolist():
            for best in np.argsort(-likeness[row], axis=None, kind="stable")[:_GUESSES]:
                if likeness[row].flat[best] >= _LEAST_LIKENESS:
                    pair = block[row], int(rows[row].flat[best])
                    first, second = (self._sketches[each].grey for each in pair)
                    turn = int(best) // rows.shape[2]
                    found.append(Guess(*pair, partial(_whole_warp, first, second, turn)))
        return found


class Keypoints:
    """Pictures with several keypoints alike and in the same arrangement, at any angle or scale."""

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        counts = [len(each.points) for each in sketches]
        self._starts = np.cumsum([0, *counts])
        self._owners = np.repeat(np.arange(len(sketches)), counts)
        self._points = np.concatenate([each.points for each in sketches])
        if len(self._points) > _DESCRIPTOR_WIDTH:
            self._vectors, self._mirrored = _mirror_blind([each.patches for each in sketches])
            self._nearest = _index(self._vectors)

    def guesses(self, block: range) -> list[Guess]:
        return [Guess(*pair, partial(self._warp, pair)) for pair in self._most_matched(block)]

    def _warp(self, pair: tuple[int, int]) -> Warp | None:
        ours, theirs = (slice(*self._starts[each : each + 2]) for each in pair)
        a, b = self._vectors[ours], self._vectors[theirs]
        distances = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
        best = distances.argmin(axis=1)
        mutual = np.flatnonzero(distances.argmin(axis=0)[best] == np.arange(len(a)))
        rows, others = ours.start + mutual, theirs.start + best[mutual]
        mirrored = self._mirrored[rows] != self._mirrored[others]
        weights = 1 / (distances[mutual, best[mutual]] + 100)
        return _agreed_warp(self._points[rows], self._points[others], mirrored, weights)

    def _most_matched(self, block: range) -> list[tuple[int, int]]:
        own = np.arange(self._starts[block.start], self._starts[block.stop])
        own = own[own - self._starts[self._owners[own]] < _ASKED]
        if not len(own) or len(self._points) <= _DESCRIPTOR_WIDTH:
            return []
        rows, distances = self._nearest(self._vectors[own], _MATCHES + 1)
        # A match counts for as much as it stands out from the next best.
        weights = 1.1 - distances[:, :-1] / (distances[:, -1:] + 1e-6)
        queries, others = self._owners[own, None], self._owners[rows[:, :-1]]
        foreign = queries != others
        pairs, pair, counts = np.unique(
            (queries << 32 | others)[foreign], return_inverse=True, return_counts=True
        )
        votes = np.bincount(pair, weights[foreign])
        kept = (counts >= _FEWEST_MATCHES) & (votes >= _FEWEST_VOTES)
        pairs = pairs[kept][np.lexsort((-votes[kept], pairs[kept] >> 32))]
        rank = np.arange(len(pairs)) - np.searchsorted(pairs >> 32, pairs >> 32)
        return [divmod(each, 1 << 32) for each in pairs[rank < _GUESSES].tolist()]


def turned(waves: Vectors) -> Vectors:
    """Cosine transforms [N, K, K] as those of the eight turned pictures, [N, 8, K, K]."""
    steps = np.arange(waves.shape[-1])
    views = [
        (waves.swapaxes(1, 2) if swap else waves) * np.outer(y**steps, x**steps).astype(np.int8)
        for swap, y, x in _TURNS
    ]
    return np.stack(views, axis=1)


def _index(vectors: Vectors) -> Callable[[Vectors, int], tuple[NDArray[np.intp], Vectors]]:
    """A search for the rows of near vectors, nearest first, and their squared distances."""
    cv2.setRNGSeed(0)  # The trees are random, and a split must not be.
    trees = cv2.flann.Index(vectors, {"algorithm": 1, "trees": 2})
    effort: dict[str, bool | int | float | str] = {"checks": 16}

    def nearest(queries: Vectors, count: int) -> tuple[NDArray[np.intp], Vectors]:
        rows, distances = trees.knnSearch(queries, min(count, len(vectors)), params=effort)
        return rows.astype(np.intp), np.asarray(distances, np.float32)

    return nearest


def _waves(grey: Grey) -> Vectors:
    """The picture's widest waves, whatever its size, shape, brightness and contrast."""
    square = cv2.resize(filled(grey).astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    steps = np.arange(_WAVES, dtype=np.float32)
    # Unweighted, the few strongest waves would decide, and pictures of one kind share those.
    waves = cv2.dct(square)[:_WAVES, :_WAVES] * np.hypot(steps, steps[:, None])
    waves = np.sign(waves) * np.abs(waves) ** 0.6
    return np.asarray(waves / (np.linalg.norm(waves) + 1e-6), np.float32)


def _whole_warp(first: Grey, second: Grey, turn: int) -> Warp:
    swap, y, x = _TURNS[turn]
    size, other = np.array(first.shape[::-1]), np.array(second.shape[::-1])
    linear = np.diag(other * (x, y))[:, :: -1 if swap else 1] / size
    return np.column_stack([linear, (other - 1 - linear @ (size - 1)) / 2]).astype(np.float32)


def _mirror_blind(patches: list[NDArray[np.int8]]) -> tuple[Vectors, NDArray[np.bool_]]:
    """Short vectors that are the same for a patch and its mirror image, and which it was."""
    some = [each for each in patches if len(each)]
    sample = np.concatenate(some[:: 1 + sum(map(len, some)) // _SAMPLE], dtype=np.float32)
    hand = _axes(sample - sample[:, _MIRROR], 1)[:, 0]
    sample = np.where((sample @ hand < 0)[:, None], sample[:, _MIRROR], sample)
    axes = _axes(sample, _DESCRIPTOR_WIDTH)
    axes /= np.sqrt((sample @ axes).std(axis=0) + 1)  # The commonest shapes tell the least.
    vectors, mirrored = [], []
    for start in range(0, len(some), 256):
        block = np.concatenate(some[start : start + 256], dtype=np.float32)
        mirrored.append(block @ hand < 0)
        vectors.append(np.where(mirrored[-1][:, None], block @ axes[_MIRROR], block @ axes))
    return np.concatenate(vectors), np.concatenate(mirrored)


def _axes(vectors: Vectors, count: int) -> Vectors:
    return np.asarray(cv2.PCACompute(vectors, np.empty(0), None, count)[1].T, np.float32)


def _agreed_warp(
    ours: Points, theirs: Points, mirrored: NDArray[np.bool_], weights: Vectors
) -> Warp | None:
    """Each match implies a warp. Fit the one that most of the others agree with."""
    (source, arrow), (target, other_arrow) = np.where(mirrored, ours.T.conj(), ours.T), theirs.T
    factor = other_arrow / arrow
    reach = (source - source[:, None]) * factor[:, None]
    lengths = np.abs(reach)
    agree = np.abs(target - target[:, None] - reach) < 2 + 0.25 * lengths
    agree &= (np.abs(factor / factor[:, None] - 1) < 0.4) & (mirrored == mirrored[:, None])
    # A spot is often found at several scales, and matches in one place prove little.
    best = ((agree * np.minimum(lengths, 10)) @ weights).argmax()
    kept = np.flatnonzero(agree[best])
    if len(set(source[kept].tolist())) < _FEWEST_MATCHES:
        return None
    if len(kept) > 5:  # Crops are often stretched, which only a whole affine map follows.
        start, end = (each[kept, :1].view(np.float32) for each in (ours, theirs))
        warp, inliers = cv2.estimateAffine2D(start, end, ransacReprojThreshold=1.2, maxIters=50)
        if warp is not None and inliers.sum() > 4:
            return warp.astype(np.float32)
    centred = source[kept] - source[kept].mean()
    across = np.vdot(centred, target[kept]) / np.vdot(centred, centred)
    shift = target[kept].mean() - across * source[kept].mean()
    columns = np.array([across, across * (-1j if mirrored[best] else 1j), shift])
    return np.array([columns.real, columns.imag], np.float32)
