"""Finds re-saved and resized copies: candidates by their outlines, then a close look at each."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bitnas.data.fingerprint import OUTLINE_SIDE
from bitnas.data.groups import connect
from bitnas.data.likeness import is_copy
from bitnas.data.scan import Decoded, thumbnails
from bitnas.data.storage import Cache, digest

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
    queries, wanted = _by_brightness(queries)
    references, known = _by_brightness(references)
    brightness, norms = known.mean(axis=1), (known**2).sum(axis=1)
    for start in range(0, len(queries), _BLOCK):
        block = wanted[start : start + _BLOCK]
        # Saving and resizing disturb an outline more where it has more contrast.
        radius = np.minimum(1.5 + 0.15 * block.std(axis=1), 6)
        means = block.mean(axis=1)
        low, high = np.searchsorted(brightness, [(means - radius).min(), (means + radius).max()])
        # Squared distances, less each query's own norm. They are whole numbers, so exact.
        distances = (-2 * block) @ known[low:high].T
        distances += norms[low:high]
        limits = (radius * OUTLINE_SIDE) ** 2 - (block**2).sum(axis=1)
        near = distances <= limits[:, None]
        for row, image in enumerate(queries[start : start + _BLOCK]):
            columns = near[row].nonzero()[0]
            columns = columns[distances[row, columns].argsort(kind="stable")][: CROWD + 1]
            nearest = [references[low + column] for column in columns]
            if others := [other for other in nearest if other is not image]:
                yield image, others[:CROWD]


def _by_brightness(images: list[Decoded]) -> tuple[list[Decoded], NDArray[np.float32]]:
    """Sorted so that an image's copies lie in a narrow band, which is all that is searched."""
    outlines = np.frombuffer(bytes.fromhex("".join(image.outline for image in images)), np.uint8)
    centred = outlines.reshape(-1, OUTLINE_SIDE**2).astype(np.float32) - 128
    order = centred.mean(axis=1).argsort(kind="stable")
    return [images[index] for index in order], centred[order]
