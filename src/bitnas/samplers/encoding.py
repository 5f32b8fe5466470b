"""Optuna's integer and categorical parameters as one bit string."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from bitnas.samplers.history import UNKNOWN, Bits

_LOG_LEVELS = 1024
_EXACT_INTEGERS = 2**53  # Optuna stores every parameter as a float.


def levels(distribution: BaseDistribution) -> Sequence[int]:
    """The values, as Optuna stores them, that bits can stand for. Empty for floats."""
    if isinstance(distribution, CategoricalDistribution):
        return range(len(distribution.choices))
    if not isinstance(distribution, IntDistribution):
        return ()
    if max(-distribution.low, distribution.high) > _EXACT_INTEGERS:
        return ()
    if distribution.log:
        return _log_levels(distribution.low, distribution.high)
    return range(distribution.low, distribution.high + 1, distribution.step)


@lru_cache(maxsize=256)
def _log_levels(low: int, high: int) -> list[int]:
    return sorted({round(value) for value in np.geomspace(low, high, _LOG_LEVELS).tolist()})


class Gene:
    """One parameter in Gray code, so that values next to each other are one flip apart."""

    def __init__(self, distribution: BaseDistribution, start: int) -> None:
        self.levels = levels(distribution)
        self.width = (len(self.levels) - 1).bit_length()
        self.span = slice(start, start + self.width)
        self._place_values = 1 << np.arange(self.width)[::-1]

    def encode(self, value: float) -> list[int]:
        index = min(bisect_left(self.levels, value), len(self.levels) - 1)
        gray = index ^ (index >> 1)
        return [(gray >> place) & 1 for place in reversed(range(self.width))]

    def index(self, strings: Bits) -> NDArray[np.int64]:
        binary = np.bitwise_xor.accumulate(strings[..., self.span], axis=-1)
        return np.asarray(binary @ self._place_values)


class Encoding:
    """The genes of a search space, in the order of their names."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.space = dict(sorted(space.items()))
        self.genes: dict[str, Gene] = {}
        self.length = 0
        for name, distribution in self.space.items():
            self.genes[name] = Gene(distribution, self.length)
            self.length += self.genes[name].width
        self._with_spare_codes = [
            gene for gene in self.genes.values() if len(gene.levels) < 2**gene.width
        ]

    def encode(self, stored: Mapping[str, float]) -> Bits:
        bits: list[int] = []
        for name, gene in self.genes.items():
            bits += gene.encode(stored[name]) if name in stored else [UNKNOWN] * gene.width
        return np.array(bits, dtype=np.int8)

    def decode(self, string: Bits) -> dict[str, int]:
        return {name: gene.levels[int(gene.index(string))] for name, gene in self.genes.items()}

    def repair(self, strings: Bits) -> Bits:
        """Clear the top bit of each code past the last level, which mirrors it into range."""
        repaired = strings.copy()
        for gene in self._with_spare_codes:
            repaired[gene.index(strings) >= len(gene.levels), gene.span.start] = 0
        return repaired

    def bit_names(self) -> list[str]:
        return [
            name if gene.width == 1 else f"{name}[{place}]"
            for name, gene in self.genes.items()
            for place in range(gene.width)
        ]
