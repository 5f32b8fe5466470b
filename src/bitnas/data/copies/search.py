"""Which different images show one picture, by every method."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bitnas.data.cache.scan import Decoded, sketches
from bitnas.data.cache.sketch import one_thread_each
from bitnas.data.cache.store import Cache
from bitnas.data.copies.altered import Link, altered_copies
from bitnas.data.copies.resaved import resaved_copies
from bitnas.data.copies.scenes import without_scenes
from bitnas.data.sources.samples import Sample, fold
from bitnas.storage import digest

COPIES_VERSION = "4"  # Raise this whenever the search changes its results.
_AUGMENTED = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$")  # as Roboflow names its exports


@dataclass(frozen=True)
class Copies:
    pairs: list[tuple[str, str]]  # of image IDs
    look_alikes: set[str]


def find_copies(
    samples: Sequence[Sample],
    images: Sequence[Decoded],
    labels: Sequence[int],
    cache: Cache,
    *,
    altered: bool,
) -> Copies:
    """What is found among the training images does not depend on the user's test images.

    Without `altered`, only re-saved and resized copies are, as in the first release.
    """
    training, test = (
        {i.image_id: i for i, s in zip(images, samples, strict=True) if (s.split == "test") == side}
        for side in (False, True)
    )
    # An identical copy of a training image is tied to it already, and to all its copies.
    others = [image for image in test.values() if image.image_id not in training]
    if not altered:
        return Copies(resaved_copies(list(training.values()), others, cache)[0], set())
    resaved, links = _search(list(training.values()), others, cache)
    links += _by_name(samples, images)

    label_of = {image.image_id: label for image, label in zip(images, labels, strict=True)}
    kept, look_alikes = without_scenes(
        [link for link in links if link.first in training and link.second in training],
        {image: label_of[image] for image in training},
    )
    if others:
        more, alike = without_scenes(links, label_of)
        kept += [link for link in more if link.first not in training or link.second not in training]
        look_alikes |= alike
    return Copies(sorted({*resaved, *(link[:2] for link in kept)}), look_alikes)


def _search(
    training: list[Decoded], test: list[Decoded], cache: Cache
) -> tuple[list[tuple[str, str]], list[Link]]:
    sides = (" ".join(image.picture_key for image in side) for side in (training, test))
    key = "copies:" + digest(COPIES_VERSION, *sides)
    if not (record := cache.get([key]).get(key)):
        with one_thread_each():
            resaved, crowded = resaved_copies(training, test, cache)
            known = sketches(training, cache)
            links = [Link(*pair) for pair in crowded] + altered_copies(known)
            links += altered_copies(known | sketches(test, cache), start=len(known))
        record = json.dumps([resaved, links]).encode()
        cache.put({key: record})
    pairs, stored = json.loads(record)
    return [(first, second) for first, second in pairs], [Link(*link) for link in stored]


def _by_name(samples: Sequence[Sample], images: Sequence[Decoded]) -> list[Link]:
    """An augmented export keeps its source's name. Two classes may each have a `1.jpg`."""
    first: dict[tuple[str, str], str] = {}
    links = []
    for sample, image in sorted(
        zip(samples, images, strict=True), key=lambda p: p[0].split == "test"
    ):
        if match := _AUGMENTED.search(sample.file.name):
            source = first.setdefault((fold(sample.label), match[1]), image.image_id)
            links += [Link(image.image_id, source, in_place=False)] * (source != image.image_id)
    return links
