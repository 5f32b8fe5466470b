"""Finds re-saved and resized copies: candidates by their outlines, then a close look at each."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from bitnas.data.cache.fingerprint import OUTLINE_SIDE
from bitnas.data.cache.scan import Decoded, thumbnails
from bitnas.data.cache.store import Cache
from bitnas.data.copies.comparison import is_copy
from bitnas.data.copies.groups import connect
from bitnas.threads import map_in_threads

CROWD = 12  # More different images than this that pass for each other may be a camera's scene.
_LONGEST_REACH = 6 * OUTLINE_SIDE
_QUERIES_AT_ONCE = 64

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
    wanted, known = _outlines(queries), _outlines(references)
    # Saving and resizing disturb an outline more where it has more contrast.
    contrast = wanted.std(axis=1, dtype=float)
    reach = np.minimum((1.5 + 0.15 * contrast) * OUTLINE_SIDE, _LONGEST_REACH) + 1e-6
    limits = np.floor(reach**2).astype(np.float32) - np.square(wanted).sum(axis=1)
    # With these columns, one product gives the squared distances, less the query's own square.
    wanted = np.column_stack([-2 * wanted, np.ones(len(wanted), np.float32)])
    known = np.column_stack([known, np.square(known).sum(axis=1)])

    # Against all: with this many axes a k-d tree prunes little.
    def nearest(block: NDArray[np.intp]) -> list[list[int]]:
        distances = wanted[block] @ known.T
        return [_nearest(*each) for each in zip(distances, limits[block], strict=True)]

    blocks = np.array_split(np.arange(len(queries)), -(-len(queries) // _QUERIES_AT_ONCE))
    found = chain.from_iterable(map_in_threads(nearest, blocks))
    for query, rows in zip(queries, found, strict=True):
        if others := [references[row] for row in rows if references[row] is not query]:
            yield query, others[:CROWD]


def _nearest(distances: NDArray[np.float32], limit: float) -> list[int]:
    rows = np.flatnonzero(distances <= limit)
    if len(rows) > CROWD + 1:
        rows = rows[distances[rows] <= np.partition(distances[rows], CROWD)[CROWD]]
    return list(rows[np.argsort(distances[rows], kind="stable")[: CROWD + 1]].tolist())


def _outlines(images: list[Decoded]) -> NDArray[np.float32]:
    """Whole numbers around 0, whose sums of products float32 holds exactly."""
    levels = np.frombuffer(bytes.fromhex("".join(image.outline for image in images)), np.uint8)
    return levels.reshape(len(images), -1).astype(np.float32) - 128
