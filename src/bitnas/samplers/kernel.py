"""How alike two points' scores are expected to be."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from bitnas.samplers.domain import Domain, Floats

# Normal priors, as mean and deviation, on the logarithms of what is fitted.
WEIGHT_PRIOR = (3.1, 1.2)  # Of all parameters' weights together, were they all numbers.
SIGNAL_PRIOR = (0.5, 1.0)
NOISE_PRIOR = (-4.0, 2.0)
CHOICE_WEIGHT = 0.1  # Another choice is as far as about a third of a number's range.
MIN_NOISE = 1e-5
FIT_STEPS = 10


class Kernel(Protocol):
    @property
    def noise(self) -> float:
        """The variance of an evaluation, where that of all scores is 1."""

    @property
    def variance(self) -> float:
        """A point's covariance with itself."""

    def __call__(self, first: Floats, second: Floats) -> Floats:
        """The covariance of each row of the first with each row of the second."""


def dot_rows(first: Floats, second: Floats) -> Floats:
    """first @ second.T without BLAS, whose threads make it several times dearer at this size."""
    products: Floats = np.einsum("ik,jk->ij", first, second)
    return products


class Hamming:
    """For bit strings, where every bit counts the same."""

    noise = 0.1
    variance = 2.0

    def __call__(self, first: Floats, second: Floats) -> Floats:
        agreement = dot_rows(2.0 * first - 1, 2.0 * second - 1) / first.shape[1]
        covariance: Floats = 1 + np.exp(agreement - 1)
        return covariance


@dataclass(frozen=True)
class Matern:
    """Matérn 5/2 plus a constant, with a weight for each column's squared difference."""

    weights: Floats
    signal: float
    noise: float

    @property
    def variance(self) -> float:
        return 1 + self.signal

    def __call__(self, first: Floats, second: Floats) -> Floats:
        r = self._distances(first, second)
        covariance: Floats = 1 + self.signal * (1 + r + r * r / 3) * np.exp(-r)
        return covariance

    def _distances(self, first: Floats, second: Floats) -> Floats:
        scale = np.sqrt(5 * self.weights)
        first, second = first * scale, second * scale
        squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)
        distances: Floats = np.sqrt(np.abs(squares - 2 * dot_rows(first, second)))
        return distances

    def gradient(self, x: Floats, scores: Floats) -> Floats:
        """Of the log likelihood, by the logarithms of the weights, the signal and the noise."""
        r = self._distances(x, x)
        decay = self.signal * np.exp(-r)
        shared = (1 + r + r * r / 3) * decay
        precision = np.linalg.inv(1 + shared + self.noise * np.eye(len(x)))
        pull = precision @ scores
        by_covariance = (np.outer(pull, pull) - precision) / 2
        by_square = by_covariance * (1 + r) * decay * (-5 / 6)
        by_weight = 2 * (by_square.sum(axis=1) @ x**2 - (x * dot_rows(by_square, x.T)).sum(axis=0))
        by_signal, by_noise = np.sum(by_covariance * shared), self.noise * np.trace(by_covariance)
        return np.append(by_weight * self.weights, [by_signal, by_noise])


def fit(domain: Domain, x: Floats, scores: Floats) -> Matern:
    """The most probable kernel for rows of `domain.one_hot`, with one weight a parameter."""
    return _fit(domain, x.tobytes(), scores.tobytes())


@lru_cache(maxsize=8)
def _fit(domain: Domain, x_bytes: bytes, score_bytes: bytes) -> Matern:
    scores = np.frombuffer(score_bytes)
    x = np.frombuffer(x_bytes).reshape(len(scores), -1)
    centre, spread = np.array([WEIGHT_PRIOR] * domain.length + [SIGNAL_PRIOR, NOISE_PRIOR]).T
    centre[: domain.length] -= np.log(domain.length)
    centre[domain.bits] += np.log(CHOICE_WEIGHT)
    centre[domain.categories] += np.log(CHOICE_WEIGHT / 2)  # Two of their columns differ.

    def kernel(logs: Floats) -> Matern:
        fitted = np.exp(logs)
        return Matern(fitted[domain.owners], fitted[-2], fitted[-1] + MIN_NOISE)

    # Rprop, which needs no line search: a step grows while its slope keeps its sign.
    logs, steps, last = centre, spread / 3, 0 * centre
    for _ in range(FIT_STEPS):
        gradient = kernel(logs).gradient(x, scores)
        slope = np.append(np.bincount(domain.owners, gradient[:-2]), gradient[-2:])
        slope -= (logs - centre) / spread**2
        steps = steps * np.where(slope * last < 0, 0.5, 1.2)
        logs, last = logs + np.sign(slope) * steps, slope
    return kernel(logs)
