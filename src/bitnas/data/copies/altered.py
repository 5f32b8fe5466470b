"""Finds mirrored, turned, cropped, shifted and re-lit copies, and windows that overlap."""

from collections import defaultdict
from itertools import chain
from typing import NamedTuple

import numpy as np

from bitnas.data.cache.sketch import Sketch
from bitnas.data.copies.alignment import agreement
from bitnas.data.copies.guesses import Guess, Keypoints, Layouts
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
    blocks = [range(at, min(at + _BLOCK, len(ids))) for at in range(start, len(ids), _BLOCK)]
    by_pair = defaultdict(list)
    for method in Layouts(pictures), Keypoints(pictures):
        for guess in chain.from_iterable(map_in_threads(method.guesses, blocks)):
            by_pair[frozenset(guess[:2])].append(guess)

    def link(guesses: list[Guess]) -> Link | None:
        for query, other, find_warp in guesses:
            a, b = pictures[query], pictures[other]
            if (warp := find_warp()) is not None and (fit := agreement(a, b, warp)).is_copy:
                centre, other_centre = (np.array(each.grey.shape[::-1]) / 2 for each in (a, b))
                moved = np.abs(warp @ [*centre, 1] - other_centre) / (2 * other_centre)
                return Link(ids[query], ids[other], 1 - fit.correlation, bool(moved.max() < _STILL))
        return None

    return list(filter(None, map_in_threads(link, list(by_pair.values()))))
