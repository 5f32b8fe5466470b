"""The samplers that users name."""

import operator
import secrets

from optuna.study import Study

from bitnas.samplers.adapter import BitSampler
from bitnas.samplers.bumda import BUMDA
from bitnas.samplers.ga import GA
from bitnas.samplers.ils import ILS
from bitnas.samplers.sa import SA


class BUMDASampler(BitSampler):
    """The Boltzmann univariate marginal distribution algorithm.

    Args:
        seed: Fixes every trial of a run made one trial at a time, even across restarts.
        faithful: Run the paper's exact form, which can stall and then repeats its best string.
        population: Trials in a generation. The default form uses it only for the first.
    """

    def __init__(
        self, seed: int | None = None, *, faithful: bool = False, population: int = 10
    ) -> None:
        self._bumda = BUMDA(seed=_seed(seed), faithful=faithful, population=_size(population))
        super().__init__(self._bumda)

    def bit_probabilities(self, study: Study) -> list[dict[str, float]]:
        """For each generation, the model at its start: each parameter's chance of its second
        value. A parameter with more values has an entry for each bit: `name[0]`, `name[1]`..."""
        encoding, history = self._read(study, None)
        if not encoding.length:
            return []
        starts = range(0, len(history.values), self._bumda.population)
        models = (self._bumda.probabilities(history.head(start)).tolist() for start in starts)
        return [dict(zip(encoding.bit_names(), model, strict=True)) for model in models]


class GASampler(BitSampler):
    """A genetic algorithm with uniform crossover.

    Args:
        seed: Fixes every trial of a run made one trial at a time, even across restarts.
        faithful: Run the paper's exact form, with whole generations and a mutation rate of 0.1.
        population: How many strings compete to be parents.
    """

    def __init__(
        self, seed: int | None = None, *, faithful: bool = False, population: int = 10
    ) -> None:
        super().__init__(GA(seed=_seed(seed), faithful=faithful, population=_size(population)))


class SASampler(BitSampler):
    """Simulated annealing with one-bit moves.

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
        faithful: Run the paper's exact form, which has no memory of the strings it has tried.
    """

    def __init__(self, seed: int | None = None, *, faithful: bool = False) -> None:
        super().__init__(ILS(seed=_seed(seed), faithful=faithful))


def _seed(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else _at_least(0, seed, "seed")


def _size(population: int) -> int:
    return _at_least(2, population, "population")


def _at_least(minimum: int, value: int, name: str) -> int:
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be {minimum} or more, not {value}.")
    return int(value)
