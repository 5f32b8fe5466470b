"""BUMDA, a genetic algorithm, simulated annealing and iterated local search for Optuna.

>>> import optuna
>>> study = optuna.create_study(sampler=BUMDASampler(seed=0), direction="maximize")
>>> study.optimize(lambda trial: sum(trial.suggest_int(f"b{i}", 0, 1) for i in range(12)), 60)
>>> study.best_value
12.0
"""

from bitnas.samplers.adapter import BitSampler
from bitnas.samplers.public import BUMDASampler, GASampler, ILSSampler, SASampler

__all__ = ["BUMDASampler", "BitSampler", "GASampler", "ILSSampler", "SASampler"]
