"""Finds re-saved and resized copies: candidates by their outlines, then a close look at each."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn
from scipy.spatial import KDTree

from bitnas.data.cache.fingerprint import OUTLINE_SIDE
from bitnas.data.cache.scan import Decoded, thumbnails
from bitnas.data.cache.store import Cache
from bitnas.data.copies.comparison import is_copy
from bitnas.data.copies.groups import connect
from bitnas.threads import THREADS

CROWD = 12  # More different images than this that pass for each other may be a camera's scene.
_LONGEST_REACH = 6 * OUTLINE_SIDE

Pairs = list[tuple[str, str]]


def resaved_copies(
    training: list[Decoded], test: list[Decoded], cache: Cache
) -> tuple[Pairs, Pairs]:
    """The ID pairs of copies, and apart from them the pairs that touch a crowd."""
    pairs: set[tuple[str, str]] = set()
    crowded: set[tuple[str, str]] = set()
    crowds: set[str] = set()
    for queries, references in ((training, training), (test, training), (test, test)):
        found = list(_copies(queries, references, cache))
        crowds |= _crowds(found)
        for pair in found:
            (pairs if crowds.isdisjoint(pair) else crowded).add(pair)
    return sorted(pairs), sorted(crowded)


def _copies(
    queries: list[Decoded], references: list[Decoded], cache: Cache
) -> Iterator[tuple[str, str]]:
    for image, candidates in _candidates(queries, references):
        own, *others = thumbnails([image, *candidates], cache)
        for candidate, other in zip(candidates, others, strict=True):
            if is_copy(own, other, lossy=image.is_lossy or candidate.is_lossy):
                yield image.image_id, candidate.image_id


def _crowds(pairs: list[tuple[str, str]]) -> set[str]:
    members: dict[int, set[str]] = defaultdict(set)
    for group, pair in zip(connect(pairs).tolist(), pairs, strict=True):
        members[group].update(pair)
    return {image_id for ids in members.values() if len(ids) > CROWD for image_id in ids}


def _candidates(
    queries: list[Decoded], references: list[Decoded]
) -> Iterator[tuple[Decoded, list[Decoded]]]:
    """For each query, the nearest references whose outlines are as near as a copy's can be."""
    if not queries or not references:
        return
    (wanted, contrast), (known, _) = _outlines(queries), _outlines(references)
    # Saving and resizing disturb an outline more where it has more contrast.
    reach = np.minimum((1.5 + 0.15 * contrast) * OUTLINE_SIDE, _LONGEST_REACH) + 1e-6
    nearest = KDTree(known, 32).query(wanted, CROWD + 1, 0, 2, _LONGEST_REACH + 1, THREADS)
    for query, limit, distances, rows in zip(queries, reach, *nearest, strict=True):
        near = [references[row] for row in rows[distances <= limit]]
        if others := [image for image in near if image is not query]:
            yield query, others[:CROWD]


def _outlines(images: list[Decoded]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """As cosine transforms, which keep distances and give a tree a few axes that matter."""
    levels = np.frombuffer(bytes.fromhex("".join(image.outline for image in images)), np.uint8)
    outlines = levels.reshape(-1, OUTLINE_SIDE, OUTLINE_SIDE).astype(float)
    waves = dctn(outlines, axes=(1, 2), norm="ortho")
    return waves.reshape(len(images), -1), outlines.std(axis=(1, 2))
