"""The Boltzmann univariate marginal distribution algorithm (Algorithm 1 of the paper)."""

from dataclasses import dataclass
from math import erfc

import numpy as np
from numpy.random import Generator

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.domain import Floats, Points
from bitnas.samplers.history import History, Rows
from bitnas.samplers.marginals import Marginals
from bitnas.samplers.smoothing import Smoother

MIN_VARIANCE = 5e-5

# The default form.
DRAWS = 128
OPTIMISM = 2.0  # The standard deviations by which a draw's uncertainty counts in its favour.


def truncate(history: History, population: int) -> Rows:
    """Line 4: the rows of the last generation that reach a threshold that only rises."""
    first, *later = history.generations(population)
    selected, threshold = first, history.values[first].min()
    for rows in later:
        g = history.values[rows]
        g_half = g[: population // 2][-1]
        survivors = g[g >= threshold]
        # Nothing survives only if the elite failed, or scored worse the second time.
        threshold = max(g_half, survivors.min()) if len(survivors) else g_half
        selected = rows[g >= threshold]
    return selected


def estimate(x: Floats, g: Floats) -> tuple[Floats, Floats]:
    """Line 6: the mean and variance of the normal nearest to the Boltzmann distribution."""
    g_bar = g - g.min() + 1
    mu = g_bar @ x / g_bar.sum()
    v = g_bar @ (x - mu) ** 2 / (1 + g_bar.sum())
    return mu, v


def _marginals(history: History, smoother: Smoother) -> Marginals:
    points, absent = history.points[smoother.rows], history.absent[smoother.rows]
    return Marginals.estimate(history.domain, points, smoother.scores, absent)


@dataclass(frozen=True, kw_only=True)
class BUMDA(Algorithm):
    population: int = 10

    def published(self, history: History, number: int, rng: Generator) -> Points:
        mu, v = self._normal(history)
        has_stopped = v.max() <= MIN_VARIANCE  # Line 2: from here on there is only I*.
        if has_stopped or number % self.population == 0:  # Line 7: the elite, and N - 1 draws.
            return history.elite
        return history.domain.nearest(rng.normal(mu, np.sqrt(v))[None]).ravel()

    def mended(self, history: History, rng: Generator) -> Points:
        """Estimate the model again after every trial, and spend the next on its best draw."""
        smoother = Smoother(history)
        model = _marginals(history, smoother)

        def promise(draws: Points) -> Floats:
            mean, deviation = smoother.predict(draws)
            return mean + OPTIMISM * deviation

        draws = model.draw(DRAWS if history.domain.is_binary else DRAWS // 2, rng)
        promises = promise(draws)
        if not history.domain.is_binary:
            # Numbers need precision, so the other half of the draws look closely at the best.
            closer = model.narrowed_to(draws[promises.argmax()]).draw(DRAWS // 2, rng)
            draws, promises = np.vstack([draws, closer]), np.append(promises, promise(closer))
        return draws[np.argsort(-promises, kind="stable")]

    def probabilities(self, history: History) -> Floats:
        """Each bit's chance of a 1, in the next draw from the model."""
        bits = np.searchsorted(history.domain.owners, history.domain.bits)
        if self.is_starting(history, len(history.values)):
            return np.full(len(bits), 0.5)
        if not self.faithful:
            return _marginals(history, Smoother(history)).chances[bits]
        mu, v = self._normal(history)
        with np.errstate(divide="ignore"):
            return np.array([erfc(z) / 2 for z in (0.5 - mu[bits]) / np.sqrt(2 * v[bits])])

    def _normal(self, history: History) -> tuple[Floats, Floats]:
        selected = truncate(history, self.population)
        return estimate(history.domain.one_hot(history.points[selected]), history.values[selected])
