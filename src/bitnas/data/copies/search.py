"""Finds re-saved and resized copies: candidates by their outlines, then a close look at each."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from bitnas.data.cache.fingerprint import OUTLINE_SIDE
from bitnas.data.cache.scan import Decoded, thumbnails
from bitnas.data.cache.store import Cache
from bitnas.data.copies.comparison import is_copy
from bitnas.data.copies.groups import connect
from bitnas.storage import digest

# More different images than this that pass for each other are look-alikes, as from a fixed camera.
CROWD = 12

_BLOCK = 256


def near_copies(
    images: Sequence[Decoded], is_test: Sequence[bool], cache: Cache
) -> tuple[list[tuple[str, str]], set[str]]:
    """The ID pairs of different images of one picture, and the IDs of look-alikes.

    What is found among the training images does not depend on the test images.
    """
    training, test = (
        list({i.image_id: i for i, t in zip(images, is_test, strict=True) if t == side}.values())
        for side in (False, True)
    )
    key = "copies:" + digest(*(" ".join(image.key for image in side) for side in (training, test)))
    if not (record := cache.get([key]).get(key)):
        with threadpool_limits(1):  # The products are small; BLAS's other threads only spin.
            record = json.dumps(_search(training, test, cache)).encode()
        cache.put({key: record})
    pairs, look_alikes = json.loads(record)
    return [(first, second) for first, second in pairs], set(look_alikes)


def _search(
    training: list[Decoded], test: list[Decoded], cache: Cache
) -> tuple[list[tuple[str, str]], list[str]]:
    pairs: set[tuple[str, str]] = set()
    look_alikes: set[str] = set()
    seen = {image.image_id for image in training}
    # An identical copy of a training image is tied to it already, and to all its copies.
    test = [image for image in test if image.image_id not in seen]
    for queries, references in ((training, training), (test, training), (test, test)):
        found = list(_copies(queries, references, cache))
        look_alikes |= _crowds(found)
        pairs |= set(filter(look_alikes.isdisjoint, found))
    return sorted(pairs), sorted(look_alikes)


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
    wanted, known = _outlines(queries), _outlines(references)
    # Saving and resizing disturb an outline more where it has more contrast.
    reach = (np.minimum(1.5 + 0.15 * wanted.std(axis=1), 6) * OUTLINE_SIDE) ** 2
    limits, norms = reach - (wanted**2).sum(axis=1), (known**2).sum(axis=1)
    places, known_places = _coarse(wanted), _coarse(known)
    for rows in _neighbourhoods(places, np.arange(len(queries))):
        # Coarse distances are never larger than full ones, so this skips no candidate.
        box = places[:, rows]
        nearest = known_places.clip(box.min(axis=1)[:, None], box.max(axis=1)[:, None])
        near = np.flatnonzero(((known_places - nearest) ** 2).sum(axis=0) <= reach[rows].max() + 1)
        # Squared distances, less each query's own norm. They are whole numbers, so exact.
        distances = (-2 * wanted[rows]) @ known[near].T + norms[near]
        for row, distance in zip(rows, distances, strict=True):
            columns = np.flatnonzero(distance <= limits[row])
            columns = near[columns[distance[columns].argsort(kind="stable")][: CROWD + 1]]
            if others := [references[c] for c in columns if references[c] is not queries[row]]:
                yield queries[row], others[:CROWD]


def _outlines(images: list[Decoded]) -> NDArray[np.float32]:
    outlines = np.frombuffer(bytes.fromhex("".join(image.outline for image in images)), np.uint8)
    return outlines.reshape(-1, OUTLINE_SIDE**2).astype(np.float32) - 128


def _coarse(outlines: NDArray[np.float32]) -> NDArray[np.float32]:
    """The nine lowest terms of each outline's orthonormal cosine transform, as columns."""
    waves = np.cos(np.outer(np.arange(3), np.arange(OUTLINE_SIDE) + 0.5) * np.pi / OUTLINE_SIDE)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves).astype(np.float32) @ outlines.T


def _neighbourhoods(
    places: NDArray[np.float32], rows: NDArray[np.intp]
) -> Iterator[NDArray[np.intp]]:
    """The leaves of a k-d tree: blocks of similar images, which need only nearby references."""
    if len(rows) > _BLOCK:
        widest = places[places[:, rows].var(axis=1).argmax(), rows]
        for half in np.array_split(rows[widest.argsort()], 2):
            yield from _neighbourhoods(places, half)
    elif len(rows):
        yield rows
