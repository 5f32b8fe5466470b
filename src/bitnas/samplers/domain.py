"""The points that can be tried, and the moves between them.

A point is a row with a column for each parameter. A choice is held as its index, and a number as
its place from 0 to 1 along its range, which is logarithmic for a log-scaled one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Points = NDArray[np.float64]
Mask = NDArray[np.bool_]

# A mutated number takes a normal step. Its deviation, as a share of the range, is drawn
# log-uniformly between these, so that one rule serves both the start and the end of a search.
STEP_DEVIATIONS = (0.03, 0.4)


def log_uniform(ends: tuple[float, float], shape: tuple[int, ...], rng: Generator) -> Floats:
    low, high = np.log(ends)
    return np.exp(rng.uniform(low, high, shape))


@dataclass(frozen=True)
class Choice:
    """Values without an order. Any parameter with just two values is one: a bit."""

    count: int


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    step: float = 0  # 0 means that it is continuous.
    log: bool = False


class Domain:
    """Bits take their random numbers first, so other kinds of column never disturb a bit string."""

    def __init__(self, columns: Sequence[Choice | Number]) -> None:
        self.length = len(columns)
        self.counts = np.array([c.count if isinstance(c, Choice) else 0 for c in columns], int)
        self.bits = np.flatnonzero(self.counts == 2)
        self.categories = np.flatnonzero(self.counts > 2)
        self.numbers = np.flatnonzero(self.counts == 0)
        self.is_binary = len(self.bits) == self.length
        # The column that each column of `one_hot` comes from.
        self.owners = np.repeat(np.arange(self.length), np.where(self.counts > 2, self.counts, 1))
        self._choices = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners)

        numbers = [(c.low, c.high, c.step, c.log) for c in columns if isinstance(c, Number)]
        self._low, self._high, self._step, log = np.array(numbers, float).reshape(-1, 4).T
        self._log = log > 0
        # Half a step at each end gives the first and last values their full share of the range.
        self._start = self._scaled(self._low - self._step / 2)
        self._span = self._scaled(self._high + self._step / 2) - self._start
        self.is_discrete = self.counts > 0
        self.is_discrete[self.numbers] = self._step > 0

    def places(self, values: Floats) -> Floats:
        """The numbers' columns, from their values."""
        return (self._scaled(np.clip(values, self._low, self._high)) - self._start) / self._span

    def values(self, places: Floats) -> Floats:
        """The nearest allowed values, from the numbers' columns."""
        values: Floats = self._start + np.clip(places, 0, 1) * self._span
        np.exp(values, out=values, where=self._log)
        steps = np.rint((values - self._low) / np.where(self._step, self._step, np.inf))
        values = np.where(self._step, self._low + steps * self._step, values)
        # The ends themselves, which exp(log(end)) can miss.
        values = np.where(places <= 0, self._low, np.where(places >= 1, self._high, values))
        return np.clip(values, self._low, self._high)

    def uniform(self, count: int, rng: Generator) -> Points:
        points = np.empty((count, self.length))
        points[:, self.bits] = rng.integers(0, 2, (count, len(self.bits)), dtype=np.int8)
        shape = count, len(self.categories)
        points[:, self.categories] = rng.integers(0, self.counts[self.categories], shape)
        points[:, self.numbers] = self.places(self.values(rng.random((count, len(self.numbers)))))
        return points

    def mutate(self, points: Points, rate: float | Floats, rng: Generator) -> Points:
        return self.change(points, rng.random(points.shape) < rate, rng)

    def change(self, points: Points, where: Mask, rng: Generator) -> Points:
        """Flip a bit, take another category, or move a number by a random step."""
        changed = 1.0 - points
        if not self.is_binary:
            counts = self.counts[self.categories]
            turns = rng.integers(1, counts, (len(points), len(counts)))
            changed[:, self.categories] = (points[:, self.categories] + turns) % counts
            places = points[:, self.numbers]
            deviations = log_uniform(STEP_DEVIATIONS, places.shape, rng)
            changed[:, self.numbers] = self._moved(places, rng.normal(0, deviations, places.shape))
        return np.where(where, changed, points)

    def neighbours(self, point: Points, step: float) -> Points:
        """Every point that differs in one choice, or in one number by `step` up or down."""
        columns = np.repeat(np.arange(self.length), np.where(self.counts, self.counts - 1, 2))
        turns = 1 + np.arange(len(columns)) - np.searchsorted(columns, columns)
        targets = (point[columns] + turns) % np.maximum(self.counts[columns], 1)
        if len(self.numbers):
            moved = self._moved(point[self.numbers], np.array([[-step], [step]]))
            targets[self.counts[columns] == 0] = moved.T.ravel()
        return np.where(columns[:, None] == np.arange(self.length), targets[:, None], point)

    def one_hot(self, points: Points) -> Floats:
        """The points with a column of 0 or 1 for each value of a category."""
        spread = points.take(self.owners, axis=1)  # Unlike indexing, it keeps rows contiguous.
        return np.where(self.counts[self.owners] > 2, spread == self._choices, spread)

    def nearest(self, rows: Floats) -> Points:
        """The point nearest to each row, which has the columns of `one_hot` and any values."""
        points = rows[:, self._choices == 0]
        points[:, self.bits] = points[:, self.bits] >= 0.5
        points[:, self.numbers] = self.places(self.values(points[:, self.numbers]))
        for column in self.categories:
            points[:, column] = rows[:, self.owners == column].argmax(axis=1)
        return points

    def _moved(self, places: Floats, moves: Floats) -> Floats:
        """A stepped number goes at least one step, and one at an end of its range turns back."""
        old = self.values(places)
        is_blocked = old == np.where(moves > 0, self._high, self._low)
        moves = np.where(is_blocked, -moves, moves)
        new = self.values(places + moves)
        return self.places(np.where(new == old, old + np.sign(moves) * self._step, new))

    def _scaled(self, values: Floats) -> Floats:
        scaled: Floats = np.log(values, out=values.copy(), where=self._log)
        return scaled
