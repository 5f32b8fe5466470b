"""Optuna's parameters as the columns of a point."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from bitnas.samplers.conditions import UNKNOWN
from bitnas.samplers.domain import Choice, Domain, Number, Points

Numerical = FloatDistribution | IntDistribution


def choices(distribution: BaseDistribution) -> Sequence[float]:
    """A category's or a bit's values, as Optuna stores them. Empty for any other number."""
    if isinstance(distribution, CategoricalDistribution):
        return range(len(distribution.choices))
    if isinstance(distribution, Numerical) and _count(distribution) == 2:
        return distribution.low, distribution.high
    return ()


def widest(first: BaseDistribution, second: BaseDistribution) -> BaseDistribution:
    """One distribution for a parameter whose range has changed: both ranges together, if they
    have the same steps, and otherwise the one with more values."""
    if not (isinstance(first, Numerical) and isinstance(second, Numerical)):
        return first  # Optuna refuses a change of choices.
    low, high = min(first.low, second.low), max(first.high, second.high)
    if first.step is None or second.step is None:
        return FloatDistribution(low, high, log=first.log)
    gap = Decimal(str(first.low)) - Decimal(str(second.low))
    if first.step == second.step and not math.remainder(gap / Decimal(str(first.step)), 1):
        if isinstance(first, IntDistribution):
            return IntDistribution(int(low), int(high), first.log, first.step)
        return FloatDistribution(low, high, step=first.step)
    return max(first, second, key=lambda distribution: (_count(distribution), repr(distribution)))


def passed_bound(distribution: BaseDistribution, value: float | None) -> float | None:
    """The end of a number's range that the value lies beyond, if there is one."""
    if value is None or not isinstance(distribution, Numerical):
        return None
    nearest = min(max(value, distribution.low), distribution.high)
    return None if nearest == value else nearest


def _count(distribution: Numerical) -> float:
    if distribution.step is None:
        return math.inf
    return round((distribution.high - distribution.low) / distribution.step) + 1


def _column(distribution: BaseDistribution) -> Choice | Number:
    if values := choices(distribution):
        return Choice(len(values))
    assert isinstance(distribution, Numerical)
    return Number(distribution.low, distribution.high, distribution.step or 0, distribution.log)


class Encoding:
    """A search space's parameters, in the order of their names."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.space = dict(sorted(space.items()))
        self.domain = Domain([_column(distribution) for distribution in self.space.values()])
        self._choices = [choices(distribution) for distribution in self.space.values()]
        self._second = np.array([values[1] for values in self._choices if len(values) == 2])

    def encode(self, stored: Mapping[str, float]) -> Points:
        point = np.array([stored.get(name, np.nan) for name in self.space], dtype=float)
        missing, bits, numbers = np.isnan(point), self.domain.bits, self.domain.numbers
        point[bits] = point[bits] >= self._second
        point[numbers] = self.domain.places(point[numbers])
        return np.where(missing, UNKNOWN, point)

    def decode(self, point: Points) -> dict[str, float]:
        numbers = iter(self.domain.values(point[self.domain.numbers]).tolist())
        return {
            name: values[int(place)] if values else next(numbers)
            for name, values, place in zip(self.space, self._choices, point.tolist(), strict=True)
        }
