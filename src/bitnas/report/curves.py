"""The numbers behind the page's curves. scikit-learn has them too, but takes a second to import."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


@dataclass
class Confusion:
    true_negatives: int
    false_positives: int
    false_negatives: int
    true_positives: int

    @property
    def errors(self) -> int:
        return self.false_positives + self.false_negatives


def confusion(labels: NDArray[np.uint8], probabilities: Floats, threshold: float) -> Confusion:
    # In double precision, like the metrics, so that the two agree at the threshold itself.
    called = probabilities.astype(float) >= threshold
    return Confusion(*np.bincount(2 * labels + called, minlength=4).tolist())


def positives_by_threshold(
    labels: NDArray[np.uint8], probabilities: Floats
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """True and false positives at each distinct threshold, from the highest down."""
    _, level = np.unique(-probabilities, return_inverse=True)
    true = np.bincount(level, weights=labels).cumsum().astype(np.int64)
    return true, np.bincount(level).cumsum() - true


def reliability(
    labels: NDArray[np.uint8], probabilities: Floats, bins: int = 10
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Mean probability, share of positives and number of images, in each occupied bin."""
    index = np.minimum((probabilities * bins).astype(np.int64), bins - 1)
    counts = np.bincount(index)
    occupied = counts > 0
    predicted = np.bincount(index, weights=probabilities)[occupied] / counts[occupied]
    observed = np.bincount(index, weights=labels)[occupied] / counts[occupied]
    return predicted, observed, counts[occupied]
