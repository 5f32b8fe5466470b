"""Bit-string problems for the sampler benchmark. To add one, append a Problem to PROBLEMS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.samplers import surrogate

# The true value of each string along the last axis; greater is better.
Landscape = Callable[[NDArray[np.int8]], NDArray[np.float64]]

LENGTH = 29


@dataclass(frozen=True)
class Problem:
    name: str  # Names the cached results too, so rename a problem that changes.
    build: Callable[[Generator], Landscape]  # Each seed may have its own instance.
    length: int = LENGTH
    noise: float = 0.0  # The standard deviation of what is added to each evaluation.
    held_out: bool = False  # No default was tuned on it.


def one_max(rng: Generator) -> Landscape:
    return lambda x: x.mean(axis=-1)


def skewed_sum(rng: Generator) -> Landscape:
    """OneMax where a few bits matter far more than the rest, as in most real spaces."""
    weights = 0.85 ** np.arange(LENGTH)
    return lambda x: x @ weights / weights.sum()


def leading_ones(rng: Generator) -> Landscape:
    return lambda x: x.cumprod(axis=-1).mean(axis=-1)


def nk_landscape(k: int) -> Callable[[Generator], Landscape]:
    """Kauffman's: each bit adds a random amount that depends on itself and k other bits."""

    def build(rng: Generator) -> Landscape:
        bits = np.arange(LENGTH)
        others = np.array([rng.choice(np.delete(bits, bit), k, replace=False) for bit in bits])
        inputs = np.column_stack([bits, others])
        amounts = rng.random((LENGTH, 2 ** (k + 1)))
        place_values = 2 ** np.arange(k + 1)
        return lambda x: amounts[bits, x[..., inputs] @ place_values].mean(axis=-1)

    return build


def traps(rng: Generator) -> Landscape:
    """Blocks of four bits that are best as all ones, but otherwise better with each zero."""

    def value(x: NDArray[np.int8]) -> NDArray[np.float64]:
        ones = x.reshape(*x.shape[:-1], -1, 4).sum(axis=-1)
        return np.where(ones == 4, 4, 3 - ones).mean(axis=-1) / 4

    return value


def _clean_and_noisy(
    name: str, build: Callable[[Generator], Landscape], *, held_out: bool, length: int = LENGTH
) -> list[Problem]:
    """The noise is half the spread of the values of uniform random strings."""

    def build_disguised(rng: Generator) -> Landscape:
        """Shuffle and invert bits, so that no taste for ones or for early bits can pay."""
        landscape, order = build(rng), rng.permutation(length)
        mask = rng.integers(0, 2, length, dtype=np.int8)
        return lambda x: landscape(x[..., order] ^ mask)

    rng = np.random.default_rng(0)
    spread = float(build(rng)(rng.integers(0, 2, (4000, length), dtype=np.int8)).std())
    return [
        Problem(name, build_disguised, length, 0.0, held_out),
        Problem(f"{name}, noisy", build_disguised, length, spread / 2, held_out),
    ]


def _simulated(name: str, table: str) -> Problem:
    fitted = surrogate.fit(table)
    return Problem(f"{name}, simulated", lambda _: fitted, noise=fitted.noise, held_out=True)


PROBLEMS = [
    *_clean_and_noisy("OneMax", one_max, held_out=False),
    *_clean_and_noisy("Skewed sum", skewed_sum, held_out=False),
    *_clean_and_noisy("NK (K = 2)", nk_landscape(2), held_out=False),
    *_clean_and_noisy("LeadingOnes", leading_ones, held_out=True),
    *_clean_and_noisy("Traps", traps, held_out=True, length=28),
    _simulated("Stenosis", "stenosis_antczak"),
    _simulated("Formulas", "marmot_formulas"),
]
