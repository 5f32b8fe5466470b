"""All that an algorithm knows: the points tried so far, and how they scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bitnas.samplers.conditions import Conditions
from bitnas.samplers.domain import Domain, Floats, Mask, Points

Rows = NDArray[np.intp]

LARGEST_VALUE = 1e300  # Stands in for infinity, and leaves room for sums.
_ESCAPE_DRAWS = 256


@dataclass(frozen=True)
class History:
    """One row a trial, in the order of asking."""

    domain: Domain
    points: Points  # A row without a value may hold UNKNOWN.
    values: Floats  # Greater is better. NaN while running, and if failed or pruned.
    enqueued: Mask
    dropped: Mask  # Failed or pruned.
    absent: Mask  # For each point, the parameters that its trial was never asked for.

    @classmethod
    def of(cls, domain: Domain, points: Points, values: Floats, enqueued: int = 0) -> "History":
        """The history of trials that all have every parameter, and never fail."""
        rows = np.arange(len(values))
        return cls(domain, points, values, rows < enqueued, rows < 0, np.zeros(points.shape, bool))

    @cached_property
    def ranking(self) -> Rows:
        """The rows that have a value, best first. Among equals the newest leads, so that a
        search drifts across plateaus."""
        scored = np.flatnonzero(~np.isnan(self.values))
        return scored[np.argsort(self.values[scored], kind="stable")[::-1]]

    @property
    def elite(self) -> Points:
        return self.points[int(self.ranking[0])].copy()  # type: ignore[no-any-return]

    @property
    def first_open(self) -> int:
        """The row of the first trial that has not ended, or the number of rows."""
        return int(np.append(np.isnan(self.values) & ~self.dropped, True).argmax())

    @cached_property
    def conditions(self) -> Conditions:
        # A bit string is searched whole, as in the paper.
        rows = self.ranking[:0] if self.domain.is_binary else self.ranking
        return Conditions(self.domain, self.points[rows], self.absent[rows])

    def head(self, count: int) -> "History":
        return self._map(lambda rows: rows[:count])

    def padded(self, count: int) -> "History":
        """A copy with `count` rows, of which the new ones are to be filled in."""
        added = count - len(self.values)
        return self._map(
            lambda rows: np.concatenate([rows, np.zeros((added, *rows.shape[1:]), rows.dtype)])
        )

    def generations(self, size: int) -> list[Rows]:
        """The rows that have a value, best first, of each generation that has any."""
        rows = self.ranking[np.argsort(self.ranking // size, kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1) if len(rows) else []

    def keys(self, points: Points) -> list[bytes]:
        """Something hashable for each point, the same for points that make the same trial."""
        # Single precision forgives the rounding on the way to a parameter's value and back.
        dtype = np.int8 if self.domain.is_binary else np.float32
        rows = np.ascontiguousarray(self.conditions.blank(points), dtype=dtype)
        return list(rows.view(f"V{rows.itemsize * self.domain.length}").ravel().tolist())

    def has_tried(self, point: Points) -> bool:
        return not len(self._without_repeats(point[None]))

    def untried(self, candidates: Points, rng: Generator) -> Points:
        """The candidates that no trial has taken, in order. If there is none, ever wider
        mutations of the first; it is repeated only when even the widest find nothing new."""
        fresh = self._without_repeats(candidates)
        if not len(fresh):
            rates = np.geomspace(0.5 / self.domain.length, 0.5, _ESCAPE_DRAWS)
            rates = np.concatenate([rates, np.full(_ESCAPE_DRAWS, 0.5)])[:, None]
            mutants = self.domain.mutate(np.tile(candidates[0], (len(rates), 1)), rates, rng)
            fresh = self._without_repeats(mutants)
        return fresh if len(fresh) else candidates[:1]

    def _map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "History":
        arrays = self.points, self.values, self.enqueued, self.dropped, self.absent
        return History(self.domain, *map(change, arrays))

    def _without_repeats(self, candidates: Points) -> Points:
        return candidates[[key not in self._tried for key in self.keys(candidates)]]

    @cached_property
    def _tried(self) -> set[bytes]:
        return set(self.keys(self.points))
