"""Iterated local search: first improvement, and a kick to the best at each local optimum."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.domain import Points
from bitnas.samplers.history import History

KICK_SIZE = 3
# How far a number's neighbours are, as a share of its range. A climb takes the next of these
# when no neighbour is better. It ends after the last, or if all its values are the same.
STEPS = (0.25, 0.1, 0.04, 0.015, 0.005)


@dataclass(frozen=True, kw_only=True)
class ILS(Algorithm):
    def published(self, history: History, number: int, rng: Generator) -> Points:
        step: Points = self.mended(history, rng)[0]
        return step

    def mended(self, history: History, rng: Generator) -> Points:
        if neighbours := self.neighbours_left(history):
            return rng.permutation(np.array(neighbours))
        domain = history.domain
        kick = rng.permutation(domain.length) < KICK_SIZE
        kicked = domain.change(history.elite[None], kick, rng)
        if not len(domain.numbers):
            return kicked
        # A small step would only climb back, so a kicked number starts anywhere.
        return np.where(kick & (domain.counts == 0), domain.uniform(1, rng), kicked)

    def neighbours_left(self, history: History) -> list[Points]:
        """Replay the climb, and return the current point's neighbours that are still to try."""
        keys = history.keys(history.points)
        last_level = len(STEPS) - 1 if len(history.domain.numbers) else 0
        remembered: set[bytes] = set()

        def around(row: int, level: int) -> dict[bytes, Points]:
            points = history.domain.neighbours(history.points[row], STEPS[level])
            pairs = zip(history.keys(points), points, strict=True)
            return {key: near for key, near in pairs if key not in remembered and key != keys[row]}

        left: dict[bytes, Points] = {}
        current, g_current, level = 0, -np.inf, last_level
        is_flat = True
        for row, (key, g) in enumerate(zip(keys, history.values.tolist(), strict=True)):
            is_kick = not left and not math.isnan(g)
            is_flat = is_kick or (is_flat and (g == g_current or math.isnan(g)))
            if is_kick or g > g_current:
                current, g_current, level = row, g, 0 if is_kick else level
                left = around(current, level)
            left.pop(key, None)
            if not self.faithful:
                remembered.add(key)
            while not left and not is_flat and level < last_level:
                level += 1
                left = around(current, level)
        return list(left.values())
