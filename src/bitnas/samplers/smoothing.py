"""What the trials say about the points around them: a Gaussian process."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from bitnas.samplers.conditions import UNKNOWN
from bitnas.samplers.domain import Floats, Points
from bitnas.samplers.history import History, Rows
from bitnas.samplers.kernel import Hamming, Kernel, dot_rows, fit

# Bounds on the rows that are used, which keep the cost of a trial flat.
BEST_ROWS = 80
UNSCORED_ROWS = 16
DROPPED_ROWS = 32

REFIT_EVERY = 8  # Trials. Fitting the kernel costs as much as several proposals.
WIDEST_GAP = 20  # In typical gaps.


def normal_scores(values: Floats) -> Floats:
    """Standard normal quantiles in the order of the values, so that neither the objective's
    scale nor an outlier matters. Equal values share a score."""
    _, tie, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores = (np.add.reduceat(_quantiles(len(values)), np.cumsum(counts) - counts) / counts)[tie]
    return scores / scores.std() if len(counts) > 1 else np.zeros(len(values))


@lru_cache(maxsize=BEST_ROWS)
def _quantiles(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((rank + 1) / (count + 1)) for rank in range(count)])


def gap_scores(values: Floats) -> Floats:
    """Standardised values, nearly linear close to the best and logarithmic far from it. Unlike
    ranks they keep a smooth objective smooth, and still no scale or outlier matters."""
    gaps: Floats = values.max() - values
    if not gaps.any():
        return gaps
    distinct = np.unique(gaps)  # A constant penalty counts once, however common.
    typical = distinct[len(distinct) // 2]
    scores: Floats = -np.log1p(np.minimum(gaps, WIDEST_GAP * typical) / typical)
    return (scores - float(scores.mean())) / float(scores.std())


class Smoother:
    def __init__(self, history: History) -> None:
        self._history = history
        self.rows, scores = _scored(history)
        unscored = np.isnan(history.values)
        unscored[unscored] = np.all(history.points[unscored] != UNKNOWN, axis=1)
        unscored[self.rows] = False
        # There is less left to learn near a trial that has no score, such as a running one.
        visited = [*self.rows, *np.flatnonzero(unscored)[-UNSCORED_ROWS:]]
        self._visited = self._features(history.points[visited])
        self._kernel: Kernel = Hamming() if history.domain.is_binary else self._fitted_kernel()
        covariance = self._kernel(self._visited, self._visited)
        observed = covariance + self._kernel.noise * np.eye(len(covariance))
        self._precision = np.linalg.inv(observed).astype(np.float64)

        count = len(self.rows)
        self._pull = np.linalg.solve(observed[:count, :count], scores)
        self.scores: Floats = scores - self._kernel.noise * self._pull  # The posterior means.

    def predict(self, points: Points) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each point's score."""
        covariance = self._kernel(self._features(points), self._visited)
        explained = (dot_rows(covariance, self._precision) * covariance).sum(axis=1)
        deviation = np.sqrt(np.maximum(self._kernel.variance - explained, 0))
        return covariance[:, : len(self._pull)] @ self._pull, deviation

    def _features(self, points: Points) -> Floats:
        points = self._history.conditions.blank(points)
        return self._history.domain.one_hot(np.where(points == UNKNOWN, 0.5, points))

    def _fitted_kernel(self) -> Kernel:
        history = self._history
        count = len(history.values) - 1  # The last row is the trial that is being proposed.
        earlier = history.head(count - count % REFIT_EVERY)
        rows, scores = _scored(earlier if len(earlier.ranking) else history)
        return fit(history.domain, self._features(history.points[rows]), scores)


def _scored(history: History) -> tuple[Rows, Floats]:
    best = history.ranking[:BEST_ROWS]
    if history.domain.is_binary:
        return best, normal_scores(history.values[best])
    # A failed or pruned trial counts as the worst, or the search would go back there.
    dropped = np.flatnonzero(history.dropped)[-DROPPED_ROWS:]
    rows = np.concatenate([best, dropped])
    return rows, gap_scores(np.fmax(history.values[rows], history.values[best[-1]]))
