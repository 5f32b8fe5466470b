"""Default BUMDA's model: a distribution for each parameter, under Boltzmann weights."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from bitnas.samplers.domain import Domain, Floats, Mask, Points, log_uniform

BETA = 3.0  # The inverse temperature, for scores of standard deviation 1.
FLIPS = 1.5  # How many bits a draw changes, on average, once the model has converged.

# Where there is more than bits.
MIXED_FLIPS = 1.0
MIN_DEVIATION = 0.04  # As a share of a number's range, so that no normal collapses.
SPREADS = (0.3, 3.0)  # Each draw scales the deviations by a log-uniform factor between these.


@dataclass(frozen=True)
class Marginals:
    """A normal for each number and a chance for each choice, in the columns of `one_hot`."""

    domain: Domain
    mean: Floats
    deviation: Floats
    restart_rate: float  # The chance that a number is drawn from its whole range instead.

    @classmethod
    def estimate(cls, domain: Domain, points: Points, g: Floats, absent: Mask) -> "Marginals":
        """Algorithm 1's line 6, with the Boltzmann weights themselves."""
        x, weights = domain.one_hot(points), np.exp(BETA * (g - g.max()))
        if domain.is_binary:
            return cls(domain, weights @ x / weights.sum(), np.zeros(domain.length), 0)
        # A conditional parameter is estimated from the trials that have it, if any does.
        shares = weights[:, None] * np.where(absent[:, domain.owners], 1e-9, 1)
        shares /= shares.sum(axis=0)
        mean = (shares * x).sum(axis=0)
        variance = (shares * (x - mean) ** 2).sum(axis=0)
        return cls(domain, mean, np.sqrt(variance + MIN_DEVIATION**2), 1 / domain.length)

    @property
    def chances(self) -> Floats:
        """Of a 1 in each choice's column, kept off 0 and 1 so that no choice freezes."""
        flips = FLIPS if self.domain.is_binary else MIXED_FLIPS
        uniform = min(2 * flips / self.domain.length, 0.5)
        counts = np.maximum(self.domain.counts[self.domain.owners], 1)
        chances: Floats = uniform / counts + (1 - uniform) * self.mean
        return chances

    def narrowed_to(self, point: Points) -> "Marginals":
        mean = self.domain.one_hot(point[None])[0]
        return replace(self, mean=mean, deviation=self.deviation / 2, restart_rate=0)

    def draw(self, count: int, rng: Generator) -> Points:
        shape, chances = (count, len(self.mean)), self.chances
        bits = (rng.random(shape) < chances).astype(float)
        if self.domain.is_binary:
            return bits
        spreads = log_uniform(SPREADS, (count, 1), rng)
        numbers = rng.normal(self.mean, self.deviation * spreads)
        numbers = np.where(rng.random(shape) < self.restart_rate, rng.random(shape), numbers)
        # The greatest of a category's columns is each choice with just its chance.
        categories = chances / rng.exponential(size=shape)
        counts = self.domain.counts[self.domain.owners]
        rows = np.where(counts == 0, numbers, np.where(counts == 2, bits, categories))
        return self.domain.nearest(rows)
