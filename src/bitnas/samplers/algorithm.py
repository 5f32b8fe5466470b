"""What the four algorithms have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bitnas.samplers.conditions import UNKNOWN
from bitnas.samplers.domain import Points
from bitnas.samplers.history import History

_SPREAD_AROUND_ENQUEUED = 0.1


@dataclass(frozen=True, kw_only=True)
class Algorithm(ABC):
    """A search that keeps no state: each point is a function of the history.

    That is why a study can stop anywhere, and go on in any process.
    """

    seed: int = 0
    faithful: bool = False
    population: int = 1

    def horizon(self, number: int) -> int | None:
        """How many leading trials decide trial `number`. None means all there are."""
        return number - number % self.population if self.faithful else None

    def propose(self, history: History, number: int, rng: Generator) -> Points:
        """The point for trial `number`, given the history up to its horizon."""
        if self.is_starting(history, number):
            candidates = self._starts(history, rng)
        elif self.faithful:
            candidates = self.published(history, number, rng)[None]
        else:
            candidates = self.mended(history, rng)
        if not self.faithful:
            candidates = history.untried(candidates, rng)
        point: Points = candidates[0]
        return point

    def is_starting(self, history: History, number: int) -> bool:
        """Enqueued points are a first generation in themselves, except in the paper's forms."""
        if not self.faithful and len(history.domain.numbers) and len(history.ranking) > 1:
            best, worst = history.values[history.ranking[[0, -1]]]
            if best == worst:
                return True  # Small steps are slow to leave a plateau.
        was_given_starts = not self.faithful and history.enqueued.any()
        return not len(history.ranking) or (number < self.population and not was_given_starts)

    @abstractmethod
    def published(self, history: History, number: int, rng: Generator) -> Points:
        """The next point in the paper's form. At least one trial has a value."""

    @abstractmethod
    def mended(self, history: History, rng: Generator) -> Points:
        """Candidates in the default form, one a row. The first untried one is taken."""

    def _starts(self, history: History, rng: Generator) -> Points:
        given = history.points[history.enqueued & np.all(history.points != UNKNOWN, axis=1)]
        # More workers than enqueued points: stay near them until their values arrive. If
        # generations pass without any value, they were no good.
        if len(given) and not self.faithful and len(history.values) <= 10 * len(given):
            return history.domain.mutate(rng.choice(given, 1), _SPREAD_AROUND_ENQUEUED, rng)
        return history.domain.uniform(1, rng)
