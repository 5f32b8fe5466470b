"""Optuna's trials as a History."""

from collections.abc import Sequence

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from bitnas.samplers.encoding import Encoding, levels
from bitnas.samplers.history import UNKNOWN, Bits, History

# The trial attribute that holds what was proposed, before the objective has asked for it all.
PROPOSAL = "bitnas:proposal:1"

_LARGEST_VALUE = 1e300  # Stands in for infinity, and leaves room for sums.


class TrialReader:
    """Encodes a finished trial only once. What it returns never depends on what it read before."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._encoding = Encoding({})
        self._strings: Bits = np.zeros((0, 0), dtype=np.int8)
        self._values = np.zeros(0)
        self._enqueued = np.zeros(0, dtype=bool)
        self._unfinished: list[FrozenTrial] = []
        self._witness: FrozenTrial | None = None

    def read(self, trials: Sequence[FrozenTrial], *, maximize: bool) -> tuple[Encoding, History]:
        if not self._is_continued_by(trials):
            self._forget()
        changed = [*self._unfinished, *trials[len(self._values) :]]
        changed = [trials[trial.number] for trial in changed]
        space = _widened(self._encoding.space, changed)
        if space != self._encoding.space:
            self._forget()
            self._encoding, changed = Encoding(space), list(trials)

        # Padding copies, so a History that another thread holds stays as it is.
        added = len(trials) - len(self._values)
        blank = np.zeros((added, self._encoding.length), dtype=np.int8)
        self._strings = np.concatenate([self._strings, blank]) if len(self._values) else blank
        self._values = np.concatenate([self._values, np.full(added, np.nan)])
        self._enqueued = np.concatenate([self._enqueued, np.zeros(added, dtype=bool)])
        for trial in changed:
            self._strings[trial.number] = self._string(trial)
            self._enqueued[trial.number] = "fixed_params" in trial.system_attrs
            if trial.state == TrialState.COMPLETE:
                self._values[trial.number] = trial.value
            if trial.state.is_finished():
                self._witness = trial
        self._unfinished = [trial for trial in changed if not trial.state.is_finished()]

        values = np.clip(self._values, -_LARGEST_VALUE, _LARGEST_VALUE) * (1 if maximize else -1)
        return self._encoding, History(self._strings, values, self._enqueued, self._encoding.repair)

    def _is_continued_by(self, trials: Sequence[FrozenTrial]) -> bool:
        """A sampler may serve several studies; a finished trial and its times tell them apart."""
        if self._witness is None or len(trials) < len(self._values):
            return False
        return trials[self._witness.number] == self._witness

    def _string(self, trial: FrozenTrial) -> Bits:
        asked = {
            name: trial.distributions[name].to_internal_repr(value)
            for name, value in trial.params.copy().items()
            if name in self._encoding.space and name in trial.distributions
        }
        string = self._encoding.encode(trial.system_attrs.get(PROPOSAL, {}) | asked)
        if trial.state == TrialState.COMPLETE and UNKNOWN in string:
            # Parameters that this trial never had must favour no value.
            filler = np.random.default_rng(trial.number).integers(0, 2, len(string), dtype=np.int8)
            string = self._encoding.repair(np.where(string == UNKNOWN, filler, string)[None])[0]
        return string


def _widened(
    space: dict[str, BaseDistribution], trials: Sequence[FrozenTrial]
) -> dict[str, BaseDistribution]:
    """Every parameter that any trial has had, so conditional ones too, at its widest range."""
    space = dict(space)
    for trial in trials:
        # A copy, since another thread may be adding to a running trial.
        for name, distribution in trial.distributions.copy().items():
            if name not in space:
                if len(levels(distribution)) > 1:
                    space[name] = distribution
            elif distribution != space[name]:
                space[name] = max(distribution, space[name], key=_breadth)
    return space


def _breadth(distribution: BaseDistribution) -> tuple[int, str]:
    return len(levels(distribution)), repr(distribution)
