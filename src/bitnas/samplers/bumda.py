"""The Boltzmann univariate marginal distribution algorithm (Algorithm 1 of the paper)."""

from dataclasses import dataclass
from math import erfc

import numpy as np
from numpy.random import Generator

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.history import Bits, Floats, History, Rows
from bitnas.samplers.smoothing import Smoother

MIN_VARIANCE = 5e-5

# The default form.
BETA = 3.0  # The inverse temperature, for scores of standard deviation 1.
FLIPS = 1.5  # How many bits a draw changes, on average, once the model has converged.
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


def estimate(x: Bits, g: Floats) -> tuple[Floats, Floats]:
    """Line 6: the mean and variance of the normal nearest to the Boltzmann distribution."""
    g_bar = g - g.min() + 1
    mu = g_bar @ x / g_bar.sum()
    v = g_bar @ (x - mu) ** 2 / (1 + g_bar.sum())
    return mu, v


def boltzmann_marginals(x: Bits, g: Floats) -> Floats:
    """Line 6's mean with the Boltzmann weights themselves, kept off 0 and 1 so no bit freezes."""
    weights = np.exp(BETA * (g - g.max()))
    mu = weights @ x / weights.sum()
    floor = min(FLIPS / x.shape[1], 0.25)
    marginals: Floats = floor + (1 - 2 * floor) * mu
    return marginals


@dataclass(frozen=True, kw_only=True)
class BUMDA(Algorithm):
    population: int = 10

    def published(self, history: History, number: int, rng: Generator) -> Bits:
        mu, v = self._normal(history)
        has_stopped = v.max() <= MIN_VARIANCE  # Line 2: from here on there is only I*.
        if has_stopped or number % self.population == 0:  # Line 7: the elite, and N - 1 draws.
            return history.elite
        return (rng.normal(mu, np.sqrt(v)) >= 0.5).astype(np.int8)

    def mended(self, history: History, rng: Generator) -> Bits:
        """Estimate the model again after every trial, and spend the next on its best draw."""
        smoother = Smoother(history)
        marginals = boltzmann_marginals(smoother.strings, smoother.scores)
        draws = history.repair((rng.random((DRAWS, history.length)) < marginals).astype(np.int8))
        mean, deviation = smoother.predict(draws)
        return draws[np.argsort(-(mean + OPTIMISM * deviation), kind="stable")]

    def probabilities(self, history: History) -> Floats:
        """The chance of a 1 at each position, in the next draw from the model."""
        if self.is_starting(history, len(history.values)):
            return np.full(history.length, 0.5)
        if not self.faithful:
            smoother = Smoother(history)
            return boltzmann_marginals(smoother.strings, smoother.scores)
        mu, v = self._normal(history)
        with np.errstate(divide="ignore"):
            return np.array([erfc(z) / 2 for z in (0.5 - mu) / np.sqrt(2 * v)])

    def _normal(self, history: History) -> tuple[Floats, Floats]:
        selected = truncate(history, self.population)
        return estimate(history.strings[selected], history.values[selected])
