"""Iterated local search: first improvement, and a kick to the best at each local optimum."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.history import Bits, History, keys

KICK_BITS = 3


@dataclass(frozen=True, kw_only=True)
class ILS(Algorithm):
    def published(self, history: History, number: int, rng: Generator) -> Bits:
        step: Bits = self.mended(history, rng)[0]
        return step

    def mended(self, history: History, rng: Generator) -> Bits:
        if neighbours := self.neighbours_left(history):
            return rng.permutation(np.array(neighbours))
        kick = rng.permutation(history.length) < KICK_BITS
        return (history.elite ^ kick.astype(np.int8))[None]

    def neighbours_left(self, history: History) -> list[Bits]:
        """Replay the climb, and return the current string's neighbours that are still to try."""
        left: dict[bytes, Bits] = {}
        remembered: set[bytes] = set()
        g_current = -np.inf
        for row, (key, g) in enumerate(
            zip(keys(history.strings), history.values.tolist(), strict=True)
        ):
            is_kick = not left and not np.isnan(g)
            if is_kick or g > g_current:
                g_current = g
                around = history.neighbours(history.strings[row])
                pairs = zip(keys(around), around, strict=True)
                left = {near: string for near, string in pairs if near not in remembered}
            left.pop(key, None)
            if not self.faithful:
                remembered.add(key)
        return list(left.values())
