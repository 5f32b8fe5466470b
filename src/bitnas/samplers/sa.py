"""Simulated annealing with moves of one parameter, and Metropolis acceptance."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.conditions import UNKNOWN
from bitnas.samplers.domain import Points
from bitnas.samplers.history import LARGEST_VALUE, History

T_START = 50.0
T_END = 0.0014
ALPHA = 0.9
MOVES_PER_LEVEL = 2

# The default form, whose temperature is a share of the typical change that a move makes.
RELATIVE_T_START = 0.3
RELATIVE_MOVES_PER_LEVEL = 20


def temperature(number: int) -> float:
    """Table 3's schedule, which stays at its end after 200 trials."""
    return max(T_START * ALPHA ** (number // MOVES_PER_LEVEL), T_END)


def accepts(change: float, temperature: float, luck: float) -> bool:
    """The Metropolis rule, luck <= exp(change / T), in a form that cannot overflow."""
    return change >= temperature * math.log(luck)


@dataclass(frozen=True, kw_only=True)
class SA(Algorithm):
    def published(self, history: History, number: int, rng: Generator) -> Points:
        move: Points = self.mended(history, rng)[0]
        return move

    def mended(self, history: History, rng: Generator) -> Points:
        point = history.points[[self.current(history)]]
        columns = rng.permutation(np.flatnonzero(history.conditions.blank(point) != UNKNOWN))
        one_each = columns[:, None] == np.arange(history.domain.length)
        return history.domain.change(point.repeat(len(columns), axis=0), one_each, rng)

    def luck(self, count: int) -> list[float]:
        """Each trial's uniform draw in (0, 1], the same in every replay."""
        return list((1 - np.random.default_rng(self.seed).random(count)).tolist())

    def current(self, history: History) -> int:
        """Replay the chain, and return the row where it stands."""
        g, luck = history.values.tolist(), self.luck(len(history.values))
        current, *moves = sorted(history.ranking.tolist())
        log_changes: float = 0
        changes = 0
        for move in moves:
            change = g[move] - g[current]
            if self.faithful:
                t = temperature(move)
            elif history.enqueued[move] or not change:
                t = 0  # Of several enqueued starts, the chain takes the best.
            elif abs(change) >= LARGEST_VALUE and not history.domain.is_binary:
                t = 0  # One diverged trial would keep the chain hot for good.
            else:
                log_changes, changes = log_changes + math.log(abs(change)), changes + 1
                typical = math.exp(log_changes / changes)  # A geometric mean shrugs off outliers.
                t = typical * RELATIVE_T_START * ALPHA ** (move // RELATIVE_MOVES_PER_LEVEL)
            if accepts(change, t, luck[move]):
                current = move
        return int(current)
