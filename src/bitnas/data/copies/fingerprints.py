"""Sixteen bytes for each training image, by which a model knows a resized or re-saved copy of it.

The signs of a picture's waves would give its silhouette away. Each bit of a fingerprint says only
whether two of them agree, so every one of 2**128 sets of signs fits it equally.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bitnas.data.cache.fingerprint import WAVES
from bitnas.data.copies.guesses import Vectors, turned

_BITS = WAVES**2 // 2
_FARTHEST = 30  # Unrelated pictures differ in 64 bits, give or take 6.
_MARGIN = 4
_BLOCK = 128
_FEWEST_SIGNS = 64  # of either kind; a blank or mirror-plain picture has too few to be known by


def fingerprints(wave_signs: Sequence[str], groups: NDArray[np.int64]) -> list[list[str]]:
    """Those of the training images, by group, in an order that tells nothing."""
    signs = _unpacked(wave_signs, WAVES**2)
    telling = np.abs(signs.sum(axis=1)) <= WAVES**2 - 2 * _FEWEST_SIGNS
    by_group = defaultdict(set)
    for group, bits in zip(groups[telling].tolist(), _folded(signs[telling]), strict=True):
        by_group[group].add(np.packbits(bits > 0).tobytes().hex())
    return sorted(map(sorted, by_group.values()))


def recognised(wave_signs: Sequence[str], trained: Sequence[Sequence[str]]) -> NDArray[np.bool_]:
    """Which images are near one group of `trained`, and far nearer to it than to any other.

    So a new part under a fixed camera, which is about as like them all, counts as new.
    """
    found = np.zeros(len(wave_signs), bool)
    if not trained:
        return found
    known = _unpacked([each for group in trained for each in group], _BITS).T
    owners = np.repeat(np.arange(len(trained)), [len(group) for group in trained])
    for start in range(0, len(wave_signs), _BLOCK):
        signs = _unpacked(wave_signs[start : start + _BLOCK], WAVES**2).reshape(-1, WAVES, WAVES)
        views = _folded(turned(signs).reshape(-1, WAVES**2))
        distances = (_BITS - (views @ known).reshape(len(signs), 8, -1).max(axis=1)) / 2
        others = owners != owners[distances.argmin(axis=1), None]
        nearest, rival = distances.min(axis=1), distances.min(1, where=others, initial=_BITS / 2)
        found[start : start + _BLOCK] = (nearest <= _FARTHEST) & (1.5 * nearest + _MARGIN < rival)
    return found


def _folded(signs: Vectors) -> Vectors:
    """Pair each wave with another. The first is always positive, so its pair is left out."""
    folded = signs[:, :_BITS] * signs[:, : _BITS - 1 : -1]
    folded[:, 0] = 1
    return folded


def _unpacked(hexes: Sequence[str], width: int) -> Vectors:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hexes)), np.uint8))
    return bits.reshape(-1, width).astype(np.float32) * np.float32(2) - np.float32(1)
