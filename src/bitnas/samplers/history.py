"""All that an algorithm knows: the strings tried so far, and how they scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Bits = NDArray[np.int8]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

UNKNOWN = -1
_ESCAPE_DRAWS = 256


def keys(strings: Bits) -> list[bytes]:
    """Each row as something hashable."""
    rows = np.ascontiguousarray(strings).view(f"V{strings.shape[1]}")
    return list(rows.ravel().tolist())


def flip(strings: Bits, rate: float | Floats, rng: Generator) -> Bits:
    return strings ^ (rng.random(strings.shape) < rate).astype(np.int8)


@dataclass(frozen=True)
class History:
    """One row a trial, in the order of asking."""

    strings: Bits  # A row without a value may hold UNKNOWN.
    values: Floats  # Greater is better. NaN while running, and if failed or pruned.
    enqueued: NDArray[np.bool_]
    # Maps each row that codes for nothing, such as the fourth of three choices, to one that does.
    repair: Callable[[Bits], Bits] = np.asarray

    @property
    def length(self) -> int:
        return int(self.strings.shape[1])

    @cached_property
    def ranking(self) -> Rows:
        """The rows that have a value, best first. Among equals the newest leads, so that a
        search drifts across plateaus."""
        scored = np.flatnonzero(~np.isnan(self.values))
        return scored[np.argsort(self.values[scored], kind="stable")[::-1]]

    @property
    def elite(self) -> Bits:
        return self.strings[int(self.ranking[0])].copy()  # type: ignore[no-any-return]

    def head(self, count: int) -> "History":
        return History(
            self.strings[:count], self.values[:count], self.enqueued[:count], self.repair
        )

    def generations(self, size: int) -> list[Rows]:
        """The rows that have a value, best first, of each generation that has any."""
        rows = self.ranking[np.argsort(self.ranking // size, kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1) if len(rows) else []

    def neighbours(self, string: Bits) -> Bits:
        """Every string one flip away."""
        flipped = self.repair(string ^ np.eye(self.length, dtype=np.int8))
        return flipped[np.any(flipped != string, axis=1)]

    def untried(self, candidates: Bits, rng: Generator) -> Bits:
        """The candidates that no trial has taken, in order. If there is none, ever wider
        mutations of the first; it is repeated only when even uniform draws find nothing new."""
        fresh = self._without_repeats(candidates)
        if not len(fresh):
            rates = np.geomspace(0.5 / self.length, 0.5, _ESCAPE_DRAWS)
            rates = np.concatenate([rates, np.full(_ESCAPE_DRAWS, 0.5)])[:, None]
            mutants = flip(np.tile(candidates[0], (len(rates), 1)), rates, rng)
            fresh = self._without_repeats(mutants)
        return fresh if len(fresh) else candidates[:1]

    def _without_repeats(self, candidates: Bits) -> Bits:
        candidates = self.repair(candidates)
        return candidates[[key not in self._tried for key in keys(candidates)]]

    @cached_property
    def _tried(self) -> set[bytes]:
        return set(keys(self.strings))
