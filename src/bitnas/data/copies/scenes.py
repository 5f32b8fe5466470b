"""Tells copies and clips, which stay together, from distinct parts under one fixed camera.

In their pixels the two can be the same. A camera's scene shows in how much of the data it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from bitnas.data.copies.altered import Link
from bitnas.data.copies.groups import connect
from bitnas.data.copies.resaved import CROWD

_SHARE_OF_A_CLASS = 0.5  # Kept whole, more than this could not be split.
_SHARE_IF_MIXED = 0.1  # A still scene with several labels cannot give a label away.
_CLOSER = 4


def without_scenes(links: Sequence[Link], labels: Mapping[str, int]) -> tuple[list[Link], set[str]]:
    """The links to keep, and the images of scenes. `labels` has every image, linked or not."""
    totals = Counter(labels.values())
    kept: list[Link] = []
    look_alikes: set[str] = set()
    for own in _connected(links):
        images = {image for link in own for image in link[:2]}
        counts = Counter(labels[image] for image in images)
        is_still = sum(link.in_place for link in own) > len(own) / 2
        is_mixed = len(images) - max(counts.values()) > 1
        if len(images) > CROWD and (
            any(
                count > max(_SHARE_OF_A_CLASS * totals[k], CROWD / 2) for k, count in counts.items()
            )
            or (is_still and is_mixed and len(images) > _SHARE_IF_MIXED * len(labels))
        ):
            look_alikes |= images
            limit = _usual_mismatch(own, images) / _CLOSER
            own = [link for link in own if link.mismatch < limit]
        kept += own
    return kept, look_alikes


def _connected(links: Sequence[Link]) -> Iterator[list[Link]]:
    sets = defaultdict(list)
    for number, link in zip(connect([link[:2] for link in links]).tolist(), links, strict=True):
        sets[number].append(link)
    yield from sets.values()


def _usual_mismatch(links: list[Link], images: set[str]) -> float:
    """The mismatch at which the scene starts to hang together. True copies are far closer."""
    joined = DisjointSet(images)
    for link in sorted(links, key=lambda link: link.mismatch):
        joined.merge(link.first, link.second)
        if joined.subset_size(link.first) > max(CROWD, len(images) / 4):
            break
    return link.mismatch
