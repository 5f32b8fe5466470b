"""What the four algorithms have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bitnas.samplers.history import UNKNOWN, Bits, History, flip

_SPREAD_AROUND_ENQUEUED = 0.1


@dataclass(frozen=True, kw_only=True)
class Algorithm(ABC):
    """A search over bit strings that keeps no state: each string is a function of the history.

    That is why a study can stop anywhere, and go on in any process.
    """

    seed: int = 0
    faithful: bool = False
    population: int = 1

    def horizon(self, number: int) -> int | None:
        """How many leading trials decide trial `number`. None means all there are."""
        return number - number % self.population if self.faithful else None

    def propose(self, history: History, number: int, rng: Generator) -> Bits:
        """The string for trial `number`, given the history up to its horizon."""
        if self.is_starting(history, number):
            candidates = self._starts(history, rng)
        elif self.faithful:
            candidates = self.published(history, number, rng)[None]
        else:
            candidates = self.mended(history, rng)
        if not self.faithful:
            candidates = history.untried(candidates, rng)
        string: Bits = history.repair(candidates)[0]
        return string

    def is_starting(self, history: History, number: int) -> bool:
        """Enqueued strings are a first generation in themselves, except in the paper's forms."""
        was_given_starts = not self.faithful and history.enqueued.any()
        return not len(history.ranking) or (number < self.population and not was_given_starts)

    @abstractmethod
    def published(self, history: History, number: int, rng: Generator) -> Bits:
        """The next string in the paper's form. At least one trial has a value."""

    @abstractmethod
    def mended(self, history: History, rng: Generator) -> Bits:
        """Candidates in the default form, one a row. The first untried one is taken."""

    def _starts(self, history: History, rng: Generator) -> Bits:
        given = history.strings[history.enqueued & np.all(history.strings != UNKNOWN, axis=1)]
        # More workers than enqueued strings: stay near them until their values arrive. If
        # generations pass without any value, they were no good.
        if len(given) and not self.faithful and len(history.values) <= 10 * len(given):
            return flip(rng.choice(given, 1), _SPREAD_AROUND_ENQUEUED, rng)
        return rng.integers(0, 2, (1, history.length), dtype=np.int8)
