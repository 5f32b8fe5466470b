"""Which parameters a trial will be asked for, learnt from the trials so far."""

import numpy as np

from bitnas.samplers.domain import Domain, Mask, Points

UNKNOWN = -1
_MOST_PARENT_VALUES = 32


class Conditions:
    """For each parameter that some trials lack, a parent whose value tells which trials do.

    A parameter that no single parent explains counts as always there.
    """

    def __init__(self, domain: Domain, points: Points, absent: Mask) -> None:
        self._rules: list[tuple[int, int, Points]] = []
        absences = absent.sum(axis=0)
        if not absences.any():
            return
        known = np.where(absent, UNKNOWN, points)
        values = {int(c): np.unique(known[:, c]) for c in np.flatnonzero(domain.is_discrete)}
        rules = {}
        # The parent with the fewest values is the least likely to fit by chance, so it comes last.
        for parent in sorted(values, key=lambda column: -len(values[column])):
            if len(values[parent]) <= _MOST_PARENT_VALUES:
                groups = values[parent][:, None] == known[:, parent]
                lacks, has = groups @ absent, groups @ ~absent
                fits = ~np.any(lacks & has, axis=0) & (absences > absences[parent])
                for child in np.flatnonzero(fits).tolist():
                    rules[child] = child, parent, values[parent][lacks[:, child]]
        self._rules = [rules[child] for child in sorted(rules, key=lambda c: absences[c])]

    def blank(self, points: Points) -> Points:
        """The points with UNKNOWN for each parameter that they would not be asked for."""
        points = points.copy() if self._rules else points
        for child, parent, values in self._rules:
            points[(points[:, parent, None] == values).any(axis=1), child] = UNKNOWN
        return points
