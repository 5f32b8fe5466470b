"""The samplers beside Optuna's own, on problems that mix floats, integers and categories.

    OMP_NUM_THREADS=1 python -m benchmarks.samplers.mixed [--development] [--samplers NAME ...]

Each sampler's results are kept in benchmarks/results/mixed/. Optuna's CMA-ES needs `cmaes`.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import optuna
from optuna.samplers import CmaEsSampler, GPSampler, RandomSampler, TPESampler

from benchmarks.results import machine, remembered
from benchmarks.samplers.mixed_problems import DEVELOPMENT, HELD_OUT
from benchmarks.samplers.strings import SAMPLERS, print_table

TRIALS = 100
PEERS = {"TPE": TPESampler, "Random": RandomSampler, "CMA-ES": CmaEsSampler, "GP": GPSampler}
SEEDS = {"BUMDA": 15, "TPE": 15, "GP": 1}
OTHER_SEEDS = 7


def run(make_sampler, problem, seed):
    """The best loss after each trial, and the CPU seconds spent in the sampler's methods."""
    sampler, seconds = make_sampler(seed=seed), []

    def timed(method, *arguments):
        started = time.process_time()
        result = method(*arguments)
        seconds.append(time.process_time() - started)
        return result

    hooks = ("before_trial", "infer_relative_search_space", "sample_relative", "sample_independent")
    for name in (*hooks, "after_trial"):
        setattr(sampler, name, partial(timed, getattr(sampler, name)))
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda trial: problem(trial, np.random.default_rng([seed, 1])), TRIALS)
    return np.minimum.accumulate([trial.value for trial in study.get_trials(False)]), sum(seconds)


def measure(name, problem):
    make_sampler, seeds = (PEERS | SAMPLERS)[name], range(SEEDS.get(name, OTHER_SEEDS))
    curves, seconds = zip(*(run(make_sampler, problem, seed) for seed in seeds), strict=True)
    return {
        "median": [float(f"{loss:.5g}") for loss in np.median(curves, axis=0)],
        "last": [float(f"{curve[-1]:.5g}") for curve in curves],
        "milliseconds": round(1000 * np.median(seconds) / TRIALS, 2),
    }


def results(name, problems, label):
    def measure_all():
        return {title: measure(name, problem) for title, problem in problems.items()}

    return remembered(f"mixed/{label}-{name.lower()}", measure_all, of_bitnas=name in SAMPLERS)


def against_tpe(ours, tpe):
    reached = np.flatnonzero(np.array(ours["median"]) <= tpe["median"][-1])
    wins = np.less(ours["last"], tpe["last"])
    return [str(reached[0] + 1) if len(reached) else f"over {TRIALS}", str(wins.sum())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the problems to tune on")
    others = [name for name in PEERS | SAMPLERS if name not in ("BUMDA", "TPE")]
    parser.add_argument("--samplers", nargs="*", choices=others, default=others)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    problems, label = (
        (DEVELOPMENT, "development") if options.development else (HELD_OUT, "held-out")
    )
    found = {name: results(name, problems, label) for name in ("BUMDA", "TPE", *options.samplers)}

    rows = [
        [
            title,
            *against_tpe(found["BUMDA"][title], found["TPE"][title]),
            *(f"{result[title]['median'][-1]:.4g}" for result in found.values()),
        ]
        for title in problems
    ]
    costs = (np.mean([result[t]["milliseconds"] for t in problems]) for result in found.values())
    rows.append(["CPU ms a trial", "", "", *(f"{cost:.1f}" for cost in costs)])
    print(f"{machine()}\n")
    print_table(["Problem", "Matches TPE after", "Seeds won", *found], rows)


if __name__ == "__main__":
    main()
