"""BUMDA, a genetic algorithm, simulated annealing and iterated local search for Optuna.

>>> import optuna
>>> study = optuna.create_study(sampler=BUMDASampler(seed=0))
>>> study.optimize(lambda trial: abs(trial.suggest_float("x", -5, 5) - 2), 40)
>>> round(study.best_params["x"], 1)
2.0
"""

from bitnas.samplers.adapter import BitSampler
from bitnas.samplers.public import BUMDASampler, GASampler, ILSSampler, SASampler

__all__ = ["BUMDASampler", "BitSampler", "GASampler", "ILSSampler", "SASampler"]
