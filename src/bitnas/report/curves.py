"""The numbers behind the page's curves. scikit-learn has them too, but takes a second to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def positives_by_threshold(
    labels: NDArray[np.int64], probabilities: Floats
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """True and false positives at each distinct threshold, from the highest down."""
    _, level = np.unique(-probabilities, return_inverse=True)
    true = np.bincount(level, weights=labels).cumsum().astype(np.int64)
    return true, np.bincount(level).cumsum() - true


def reliability(
    labels: NDArray[np.int64], probabilities: Floats, bins: int = 10
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Mean probability, share of positives and number of images, in each occupied bin."""
    index = np.minimum((probabilities * bins).astype(np.int64), bins - 1)
    counts = np.bincount(index)
    occupied = counts > 0
    predicted = np.bincount(index, weights=probabilities)[occupied] / counts[occupied]
    observed = np.bincount(index, weights=labels)[occupied] / counts[occupied]
    return predicted, observed, counts[occupied]
