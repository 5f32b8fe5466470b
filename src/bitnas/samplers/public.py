"""The samplers that users name."""

import operator
import secrets
from collections.abc import Callable
from functools import partial

from optuna.study import Study
from optuna.trial import FrozenTrial

from bitnas.samplers.adapter import BitSampler
from bitnas.samplers.bumda import BUMDA
from bitnas.samplers.ga import GA
from bitnas.samplers.ils import ILS
from bitnas.samplers.sa import SA

# The trial attribute that holds BUMDA's settings, if they are not the default ones.
_SETTINGS = "bitnas:bumda:1"

Probabilities = list[dict[str, float]]


class _BitProbabilities:
    """For each generation, the model at its start: each two-valued parameter's chance of its
    second value. Called on the class, it takes the settings that the study was run with."""

    def __get__(self, sampler: "BUMDASampler | None", _: type) -> Callable[[Study], Probabilities]:
        return partial(self._of, sampler)

    @staticmethod
    def _of(sampler: "BUMDASampler | None", study: Study) -> Probabilities:
        sampler = sampler or _sampler_of(study)
        encoding, history = sampler._read(study, None)
        if not encoding.space:
            return []
        names = [list(encoding.space)[column] for column in encoding.domain.bits]
        starts = range(0, len(history.values), sampler._bumda.population)
        models = (sampler._bumda.probabilities(history.head(start)).tolist() for start in starts)
        return [dict(zip(names, model, strict=True)) for model in models]


class BUMDASampler(BitSampler):
    """The Boltzmann univariate marginal distribution algorithm.

    Args:
        seed: Fixes every trial of a run made one trial at a time, even across restarts.
        faithful: Run the paper's exact form, which can stall and then repeats its best point.
        population: Trials in a generation. The default form uses it only for the first.
    """

    def __init__(
        self, seed: int | None = None, *, faithful: bool = False, population: int = 10
    ) -> None:
        self._bumda = BUMDA(seed=_seed(seed), faithful=faithful, population=_size(population))
        super().__init__(self._bumda)

    bit_probabilities = _BitProbabilities()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        bumda = self._bumda
        if trial.number % bumda.population == 0 and bumda != BUMDA(seed=bumda.seed):
            settings = {"faithful": bool(bumda.faithful), "population": bumda.population}
            study._storage.set_trial_system_attr(trial._trial_id, _SETTINGS, settings)


class GASampler(BitSampler):
    """A genetic algorithm with uniform crossover.

    Args:
        seed: Fixes every trial of a run made one trial at a time, even across restarts.
        faithful: Run the paper's exact form, with whole generations and a mutation rate of 0.1.
        population: How many points compete to be parents.
    """

    def __init__(
        self, seed: int | None = None, *, faithful: bool = False, population: int = 10
    ) -> None:
        super().__init__(GA(seed=_seed(seed), faithful=faithful, population=_size(population)))


class SASampler(BitSampler):
    """Simulated annealing that moves one parameter at a time.

    Args:
        seed: Fixes every trial of a run made one trial at a time, even across restarts.
        faithful: Use the paper's temperatures, 50 down to 0.0014, whatever the objective's scale.
    """

    def __init__(self, seed: int | None = None, *, faithful: bool = False) -> None:
        super().__init__(SA(seed=_seed(seed), faithful=faithful))


class ILSSampler(BitSampler):
    """Iterated local search with first improvement.

    Args:
        seed: Fixes every trial of a run made one trial at a time, even across restarts.
        faithful: Run the paper's exact form, which has no memory of the points it has tried.
    """

    def __init__(self, seed: int | None = None, *, faithful: bool = False) -> None:
        super().__init__(ILS(seed=_seed(seed), faithful=faithful))


def _sampler_of(study: Study) -> BUMDASampler:
    """A study that is loaded only to be read has Optuna's default sampler."""
    if isinstance(study.sampler, BUMDASampler):
        return study.sampler
    recorded = (trial.system_attrs.get(_SETTINGS) for trial in reversed(study.get_trials(False)))
    return BUMDASampler(**next(filter(None, recorded), {}))


def _seed(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else _at_least(0, seed, "seed")


def _size(population: int) -> int:
    return _at_least(2, population, "population")


def _at_least(minimum: int, value: int, name: str) -> int:
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be {minimum} or more, not {value}.")
    return int(value)
