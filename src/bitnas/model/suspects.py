"""Training images in the order of how much their out-of-fold predictions doubt their labels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bitnas.model.out_of_fold import OutOfFold
from bitnas.model.task import Task


class Labelled(NamedTuple):
    image: str
    label: str  # as the data has it
    given: int  # the index of its class
    row: int  # among the out-of-fold predictions


@dataclass(frozen=True)
class Suspect:
    image: str
    label: str
    suggested: str  # the likeliest class, which is `label` where the model agrees
    score: float  # 1 less the out-of-fold probability of its label
    strangeness: float | None  # above 1, the image is unlike the others


def rank(held: OutOfFold, images: Iterable[Labelled], names: Sequence[str]) -> list[Suspect]:
    """The likeliest wrong label first. `names` is what to suggest for each class."""
    probabilities = Task(tuple(held.classes)).by_class(held.probabilities.astype(np.float64))
    likeliest = probabilities.argmax(axis=1).tolist()
    strangeness = [None if math.isnan(each) else each for each in held.strangeness.tolist()]
    suspects = [
        Suspect(
            image,
            label,
            label if likeliest[row] == given else names[likeliest[row]],
            # With labels changed at random, this ranks better than the margin over the next class.
            1 - float(probabilities[row, given]),
            strangeness[row],
        )
        for image, label, given, row in images
    ]
    return sorted(suspects, key=lambda each: (-each.score, each.image))
