"""Whether the search earns its time: against the best fixed recipe, and BUMDA against random.

    python -m benchmarks.quality.worth [--time 30s] [--seeds 8] [--first-seed 0] [--splits ...]

No test image is used: each seed holds out another quarter of `train`. A search starts with the
features that the recipes and the earlier seeds computed, so its --time goes much further than a
first search's. The best recipe is picked in hindsight, which favours it. Every result is kept.
The intervals are over seeds, on these images: the fifth seed has the first one's quarter again.
"""

import argparse
import math
import os
import shutil
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import joblib
import numpy as np
from scipy import stats

from benchmarks.datasets import QUARTERS, SPLITS, SUMMED, WORK, without_test
from benchmarks.results import RESULTS, origin, print_table, remembered, stored
from benchmarks.searches import fetch_backbones, run_search

LIMITS = {"none": math.inf, "10ms": 10.0}
SAMPLERS = ("bumda", "random")
FEATURES = WORK / "features"


def _cooks(name):
    from benchmarks.quality.recipes import Cook  # Only the recipes need torch in this process.

    for quarter in range(QUARTERS):
        yield Cook(without_test(SPLITS[name], quarter).load(), FEATURES / name / "recipes")


def _planned(name, limit):
    """For each recipe, its designs and their latency."""
    from benchmarks.quality.recipes import RECIPES

    cook = next(_cooks(name))
    return {recipe: cook.within(recipe, LIMITS[limit]) for recipe in RECIPES}


def _follow(name, planned):
    found = {recipe: [] for recipe in planned}
    for cook in _cooks(name):
        for recipe, (designs, _) in planned.items():
            found[recipe].append(cook.f1(designs))
    return {
        "f1": found,  # on each quarter
        "latency_ms": {recipe: took for recipe, (_, took) in planned.items()},
        "designs": {key: [each.fields() for each in plan[0]] for key, plan in planned.items()},
    }


def follow_recipes(names, limit, folder):
    """The splits share the cores, but latencies are measured with nothing else running."""
    cores = joblib.cpu_count()
    waiting = [name for name in names if not stored(f"{name}-{limit}-recipes", folder)]
    for some in (waiting[start : start + cores] for start in range(0, len(waiting), cores)):
        print(f"Following the recipes on {', '.join(some)}, limit {limit}", file=sys.stderr)
        jobs = [joblib.delayed(_follow)(name, _planned(name, limit)) for name in some]
        for name, result in zip(some, joblib.Parallel(len(some))(jobs), strict=True):
            remembered(f"{name}-{limit}-recipes", result.copy, folder=folder)


def _link(source, target):
    def link_new(old, new):
        if not Path(new).exists():
            os.link(old, new)

    if source.exists():
        shutil.copytree(source, target, copy_function=link_new, dirs_exist_ok=True)


def search(name, limit, sampler, time, seed):
    """No search sees features from its own seed, so it does not matter which sampler runs first."""
    print(f"Running {sampler} on {name}, limit {limit}, seed {seed}", file=sys.stderr)
    split = without_test(SPLITS[name], seed % QUARTERS)
    options = ["--time", time, "--sampler", sampler, "--seed", seed]
    options += ["--max-latency", limit] if limit != "none" else []
    with tempfile.TemporaryDirectory(dir=WORK) as project:
        features = Path(project, "mlruns", "features")
        for earlier in ("recipes", *map(str, range(seed))):
            _link(FEATURES / name / earlier, features)
        result = run_search(split, project, *options)
        _link(features, FEATURES / name / str(seed))
    return result


def interval(gaps):
    """Of the sum over splits, from [seed, split]. Its spread comes from each split's own."""
    total = f"{gaps.sum(axis=1).mean():+.3f}"
    variances = gaps.var(axis=0, ddof=1) / len(gaps) if len(gaps) > 1 else np.zeros(1)
    if not variances.any():
        return total
    freedom = (len(gaps) - 1) * variances.sum() ** 2 / np.square(variances).sum()  # Welch's
    ends = stats.t.interval(0.95, freedom, gaps.sum(axis=1).mean(), math.sqrt(variances.sum()))
    return "{} ({:+.3f} to {:+.3f})".format(total, *ends)


def print_comparison(names, limit, time, seeds, folder):
    def runs(sampler, seed):
        return [stored(f"{name}-{limit}-{sampler}-{time}-{seed}", folder) for name in names]

    recipes = [stored(f"{name}-{limit}-recipes", folder) for name in names]
    seeds = [seed for seed in seeds if all(all(runs(sampler, seed)) for sampler in SAMPLERS)]
    print(f"\nLatency limit {limit}, --time {time}, {len(names)} splits, {len(seeds)} whole seeds")
    if not all(recipes):
        print("The recipes have not been followed on all these splits.")
        return
    quarters = [seed % QUARTERS for seed in seeds] or range(QUARTERS)
    errors, latencies, origins = {}, {}, set(map(origin, recipes))  # as [seed, split]
    for recipe in recipes[0]["f1"]:
        times = np.array([each["latency_ms"][recipe] for each in recipes])
        if times.max() <= LIMITS[limit]:
            errors[recipe] = 1 - np.array([each["f1"][recipe] for each in recipes]).T[quarters]
            latencies[recipe] = times
    best = min(errors, key=lambda recipe: errors[recipe].sum(), default=None)
    for sampler in SAMPLERS if seeds else ():
        table = [runs(sampler, seed) for seed in seeds]
        errors[sampler] = 1 - np.array([[run["test"]["test_f1"] for run in row] for row in table])
        latencies[sampler] = np.array([[run["latency_ms"] for run in row] for row in table])
        origins |= {origin(run) for row in table for run in row}

    ms = {key: stats.gmean(each, axis=None) for key, each in latencies.items()}
    rows = (
        [
            key,
            *(f"{e:.3f}" for e in (*each.mean(axis=0), each.sum(axis=1).mean())),
            f"{ms[key]:.3g} ms",
        ]
        for key, each in errors.items()
    )
    print_table(["1 - F1", *names, "Sum", "Latency, geometric mean"], rows)
    rows = (
        [rival, interval(errors["bumda"] - errors[rival]), f"{ms[rival] / ms['bumda']:.2f}x"]
        for rival in (best, "random")
        if seeds and rival
    )
    print_table(["BUMDA against", "Its added errors, with a 95% interval", "Its speed"], rows)
    print("", *(f"- {each}" for each in sorted(origins)), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--time", default="30s")
    add("--seeds", type=int, default=2 * QUARTERS)
    add("--first-seed", type=int, default=0, help="to confirm a result on fresh seeds")
    add("--splits", nargs="+", choices=SUMMED, default=SUMMED)
    add("--limits", nargs="+", choices=LIMITS, default=list(LIMITS))
    add("--tables-only", action="store_true")
    add("--refresh", action="store_true", help="repeat the searches that other code made")
    add("--results", type=Path, default=RESULTS, metavar="FOLDER")
    options = parser.parse_args()
    folder, time = options.results / "worth", options.time
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    if not options.tables_only:
        fetch_backbones()
        for limit in options.limits:
            follow_recipes(options.splits, limit, folder)
        for seed, limit, name, sampler in product(seeds, options.limits, options.splits, SAMPLERS):
            remembered(
                f"{name}-{limit}-{sampler}-{time}-{seed}",
                partial(search, name, limit, sampler, time, seed),
                folder=folder,
                refresh=options.refresh,
            )
    for limit in options.limits:
        print_comparison(options.splits, limit, time, seeds, folder)


if __name__ == "__main__":
    main()
