"""What the trials say about the strings around them: a Gaussian process on Hamming distance."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from bitnas.samplers.history import UNKNOWN, Bits, Floats, History

# Bounds on the rows that are used, which keep the cost of a trial flat.
BEST_ROWS = 80
UNSCORED_ROWS = 16

NOISE = 0.1  # The variance of an evaluation, where that of all scores is 1.


def normal_scores(values: Floats) -> Floats:
    """Standard normal quantiles in the order of the values, so that neither the objective's
    scale nor an outlier matters. Equal values share a score."""
    _, tie, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores = (np.add.reduceat(_quantiles(len(values)), np.cumsum(counts) - counts) / counts)[tie]
    return scores / scores.std() if len(counts) > 1 else np.zeros(len(values))


@lru_cache(maxsize=BEST_ROWS)
def _quantiles(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((rank + 1) / (count + 1)) for rank in range(count)])


def _dot_rows(first: Floats, second: Floats) -> Floats:
    """first @ second.T without BLAS, whose threads make it several times dearer at this size."""
    products: Floats = np.einsum("ik,jk->ij", first, second)
    return products


def _covariance(first: Bits, second: Bits) -> Floats:
    agreement = _dot_rows(2.0 * first - 1, 2.0 * second - 1) / first.shape[1]
    covariance: Floats = 1 + np.exp(agreement - 1)
    return covariance


class Smoother:
    def __init__(self, history: History) -> None:
        best = history.ranking[:BEST_ROWS]
        unscored = np.isnan(history.values) & np.all(history.strings != UNKNOWN, axis=1)
        # Running and failed trials have no score, but there is less left to learn near them.
        self._visited = history.strings[[*best, *np.flatnonzero(unscored)[-UNSCORED_ROWS:]]]
        covariance = _covariance(self._visited, self._visited)
        self._observed = covariance + NOISE * np.eye(len(covariance))

        count = len(best)
        scores = normal_scores(history.values[best])
        self._pull = np.linalg.solve(self._observed[:count, :count], scores)
        self.strings = self._visited[:count]
        self.scores: Floats = scores - NOISE * self._pull  # The posterior mean at each string.

    def predict(self, strings: Bits) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each string's score."""
        covariance = _covariance(strings, self._visited)
        precision = np.linalg.inv(self._observed).astype(np.float64)
        explained = (_dot_rows(covariance, precision) * covariance).sum(axis=1)
        return covariance[:, : len(self._pull)] @ self._pull, np.sqrt(2 - explained)
