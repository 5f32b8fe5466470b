"""Optuna's trials as a History."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from bitnas.samplers.conditions import UNKNOWN
from bitnas.samplers.domain import Points
from bitnas.samplers.encoding import Encoding, choices, passed_bound, widest
from bitnas.samplers.history import LARGEST_VALUE, History

# The trial attribute that holds what was proposed, before the objective has asked for it all.
PROPOSAL = "bitnas:proposal:1"


class TrialReader:
    """Encodes a finished trial only once. What it returns never depends on what it read before."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self, encoding: Encoding | None = None) -> None:
        self._encoding = encoding or Encoding({})
        domain = self._encoding.domain
        self._history = History.of(domain, np.zeros((0, domain.length)), np.zeros(0))
        self._unfinished: list[FrozenTrial] = []
        self._witness: FrozenTrial | None = None

    def read(self, trials: Sequence[FrozenTrial], *, maximize: bool) -> tuple[Encoding, History]:
        if not self._is_continued_by(trials):
            self._forget()
        changed = [*self._unfinished, *trials[len(self._history.values) :]]
        changed = [trials[trial.number] for trial in changed]
        space = _widened(self._encoding.space, changed)
        if space != self._encoding.space:
            self._forget(Encoding(space))
            changed = list(trials)

        # A copy, so a History that another thread holds stays as it is.
        history = self._history = self._history.padded(len(trials))
        self._unfinished = []
        for trial in changed:
            row, state = trial.number, trial.state
            history.points[row] = self._point(trial)
            history.enqueued[row] = "fixed_params" in trial.system_attrs
            history.dropped[row] = state in (TrialState.FAIL, TrialState.PRUNED)
            history.absent[row] = [name not in trial.params for name in self._encoding.space]
            history.values[row] = trial.value if state == TrialState.COMPLETE else np.nan
            if state.is_finished():
                self._witness = trial
            else:
                self._unfinished.append(trial)

        values = np.clip(history.values, -LARGEST_VALUE, LARGEST_VALUE)
        return self._encoding, replace(history, values=values if maximize else -values)

    def _is_continued_by(self, trials: Sequence[FrozenTrial]) -> bool:
        """A sampler may serve several studies; a finished trial and its times tell them apart."""
        if self._witness is None or len(trials) < len(self._history.values):
            return False
        return trials[self._witness.number] == self._witness

    def _point(self, trial: FrozenTrial) -> Points:
        space, stored = self._encoding.space, dict(trial.system_attrs.get(PROPOSAL, {}))
        for name, value in trial.params.copy().items():
            if name in space and (distribution := trial.distributions.get(name)):
                # A number that was cut to this trial's range counts as it was proposed. Otherwise
                # that place would stay untried, and be proposed for ever.
                bound = passed_bound(distribution, stored.get(name))
                if bound is None or bound != value or choices(space[name]):
                    stored[name] = distribution.to_internal_repr(value)
        point = self._encoding.encode(stored)
        domain = self._encoding.domain
        is_scored = trial.state == TrialState.COMPLETE or (
            trial.state.is_finished() and not domain.is_binary
        )
        if is_scored and UNKNOWN in point:
            # Parameters that this trial never had must favour no value.
            filler = domain.uniform(1, np.random.default_rng(trial.number))[0]
            point = np.where(point == UNKNOWN, filler, point)
        return point


def _widened(
    space: dict[str, BaseDistribution], trials: Sequence[FrozenTrial]
) -> dict[str, BaseDistribution]:
    """Every parameter that any trial has had, so conditional ones too, at its widest range."""
    space = dict(space)
    for trial in trials:
        # A copy, since another thread may be adding to a running trial.
        for name, distribution in trial.distributions.copy().items():
            if distribution != space.get(name) and not distribution.single():
                space[name] = widest(space.get(name, distribution), distribution)
    return space
