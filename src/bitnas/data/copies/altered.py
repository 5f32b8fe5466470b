"""Finds mirrored, turned, cropped, shifted and re-lit copies, and windows that overlap."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bitnas.data.cache.sketch import Sketch
from bitnas.data.copies.alignment import agreement
from bitnas.data.copies.guesses import Keypoints, Layouts
from bitnas.threads import map_in_threads

_BLOCK = 32
_STILL = 0.06  # of the picture's size


class Link(NamedTuple):
    """Two images that pass for copies."""

    first: str
    second: str
    mismatch: float = 0  # one less the correlation of their detail
    in_place: bool = True  # Nothing moved between them.


def altered_copies(sketches: dict[str, Sketch], start: int = 0) -> list[Link]:
    """The links from each image after the first `start` to any image, by ID."""
    ids, pictures = list(sketches), list(sketches.values())
    if len(ids) <= max(start, 1):
        return []
    methods: Sequence[Layouts | Keypoints] = Layouts(pictures), Keypoints(pictures)

    def links(block: range) -> Iterator[Link]:
        found = set()
        for query, other, warp in (guess for each in methods for guess in each.guesses(block)):
            a, b = pictures[query], pictures[other]
            if (query, other) not in found and (fit := agreement(a, b, warp)).is_copy:
                found.add((query, other))
                centre, other_centre = (np.array(each.grey.shape[::-1]) / 2 for each in (a, b))
                moved = np.abs(warp @ [*centre, 1] - other_centre) / (2 * other_centre)
                yield Link(ids[query], ids[other], 1 - fit.correlation, bool(moved.max() < _STILL))

    blocks = [range(at, min(at + _BLOCK, len(ids))) for at in range(start, len(ids), _BLOCK)]
    return [link for some in map_in_threads(lambda b: list(links(b)), blocks) for link in some]
