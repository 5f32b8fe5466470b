"""The one adapter from an Algorithm to Optuna."""

import random
import threading
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from bitnas.samplers.algorithm import Algorithm
from bitnas.samplers.encoding import Encoding, choices, passed_bound
from bitnas.samplers.history import History
from bitnas.samplers.reader import PROPOSAL, TrialReader

_CLAIM_ATTEMPTS = 5
_READING = threading.Lock()  # Not an attribute, which would stop a sampler from being copied.


class BitSampler(BaseSampler):
    """Runs an Algorithm on a study's parameters.

    Every random number comes from the seed and the trial's number, and all else from the study.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = algorithm
        self._reader = TrialReader()

    def independent_trials(self, study: Study) -> int:
        """How many trials can be asked now, all at once, and be those of a one-at-a-time run.

        That is the rest of the generation for faithful BUMDA and GA, and otherwise 1. It is 0
        while a trial is running that the next one would have learnt from.
        """
        states = [trial.state for trial in _all_trials(study)]
        number = states.index(TrialState.WAITING) if TrialState.WAITING in states else len(states)
        horizon = self._algorithm.horizon(number)
        if TrialState.RUNNING in states[:horizon]:
            return 0
        return 1 if horizon is None else horizon + self._algorithm.population - number

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        encoding, _ = self._read(study, self._algorithm.horizon(trial.number))
        return dict(encoding.space)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        self._raise_error_if_multi_objective(study)
        if not search_space:
            return {}
        # A trial has a proposal already if its process died while asking for its parameters.
        proposal = trial.system_attrs.get(PROPOSAL) or self._propose(study, trial)
        return {
            name: search_space[name].to_external_repr(value)
            for name, value in proposal.items()
            if name in search_space
        }

    def _propose(self, study: Study, trial: FrozenTrial) -> dict[str, float]:
        seeds = np.random.SeedSequence(self._algorithm.seed, spawn_key=[trial.number])
        rng = np.random.default_rng(seeds)
        for _ in range(_CLAIM_ATTEMPTS):
            encoding, history = self._read(study, self._algorithm.horizon(trial.number))
            point = self._algorithm.propose(history, trial.number, rng)
            proposal = encoding.decode(point)
            study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL, proposal)
            if self._algorithm.faithful:
                break
            # No trial that had ended can hold a point that the history calls new.
            first_rival = 0 if history.has_tried(point) else history.first_open
            if _is_alone(trial, proposal, _all_trials(study)[first_rival:]):
                break
        return proposal

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Uniform for a new parameter. A proposal outside this trial's range takes its end."""
        self._raise_error_if_multi_objective(study)
        proposed = trial.system_attrs.get(PROPOSAL, {}).get(param_name)
        if (bound := passed_bound(param_distribution, proposed)) is not None:
            return bound
        rng = random.Random(f"{self._algorithm.seed}/{trial.number}/{param_name}")
        if values := choices(param_distribution):
            return param_distribution.to_external_repr(rng.choice(values))
        fallback = RandomSampler(seed=rng.getrandbits(32))
        return fallback.sample_independent(study, trial, param_name, param_distribution)

    def _read(self, study: Study, horizon: int | None) -> tuple[Encoding, History]:
        self._raise_error_if_multi_objective(study)
        maximize = study.direction == StudyDirection.MAXIMIZE
        with _READING:
            return self._reader.read(_all_trials(study)[:horizon], maximize=maximize)


def _all_trials(study: Study) -> list[FrozenTrial]:
    # Not study.get_trials, which under HyperbandPruner holds only one bracket.
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def _is_alone(trial: FrozenTrial, proposal: dict[str, float], rivals: list[FrozenTrial]) -> bool:
    """Of two processes that record one point at the same moment, at least one sees the other."""
    others = (other for other in rivals if other.number != trial.number)
    return all(other.system_attrs.get(PROPOSAL) != proposal for other in others)
