"""A genetic algorithm: truncation selection, uniform crossover, mutation and one elite."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.domain import Points
from bitnas.samplers.history import History, Rows

SELECTION = 0.6
MUTATION = 0.1
_LITTER = 16


def breed(history: History, ranked: Rows, mutation: float, count: int, rng: Generator) -> Points:
    """Children of a population that is sorted best first."""
    parents = history.points[ranked[: round(SELECTION * len(ranked))]]
    couples = rng.random((count, len(parents))).argsort(axis=1)
    mothers, fathers = parents[couples[:, 0]], parents[couples[:, -1]]
    children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
    return history.domain.mutate(children, mutation, rng)


@dataclass(frozen=True, kw_only=True)
class GA(Algorithm):
    population: int = 10

    def published(self, history: History, number: int, rng: Generator) -> Points:
        if number % self.population == 0:
            return history.elite
        last_generation = history.generations(self.population)[-1]
        child: Points = breed(history, last_generation, MUTATION, 1, rng)[0]
        return child

    def mended(self, history: History, rng: Generator) -> Points:
        """Steady state: the population is the best so far, and a child mutates about one column."""
        fittest = history.ranking[: self.population]
        return breed(history, fittest, 1 / max(history.domain.length, 2), _LITTER, rng)
