"""What each part of the default search adds: searches with one part taken out.

    python -m benchmarks.ablation [--time 2m] [--splits ...] [--variants ...] [--seeds 1]

No test image is used: a quarter of `train`, another for each seed, is held out in their place.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.datasets import SPLITS, without_test
from benchmarks.parts import PARTS, rescore
from benchmarks.results import machine, remembered
from benchmarks.searches import VARIANTS, run_search
from bitnas.settings import SearchSettings

NO_SEARCH = "best-start"


def result(name, variant, seconds, seed):
    if variant in PARTS:
        return result(name, None, seconds, seed)[variant]

    def measure():
        split = without_test(SPLITS[name], seed)
        if variant == NO_SEARCH:
            from benchmarks import best_start

            return best_start.run(split, seconds, seed, result(name, None, seconds, seed))
        options = "--time", seconds, "--seed", seed
        if variant:
            return run_search(split, *options, variant=variant)
        with tempfile.TemporaryDirectory() as folder:
            return run_search(split, *options, keep_in=folder) | rescore(Path(folder), split)

    return remembered(f"ablation/{name}-{variant or 'whole'}-{seconds:g}-{seed}", measure)


def scores(name, variant, seconds, seeds):
    runs = [result(name, variant, seconds, seed)["test"] for seed in range(seeds)]
    return " / ".join(f"{fmean(run[key] for run in runs):.3f}" for key in ("test_f1", "test_auc"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", default="2m")
    parser.add_argument(
        "--splits", nargs="+", choices=SPLITS, default=["marmot_formulas", "marmot_tables"]
    )
    variants = [*PARTS, NO_SEARCH, *VARIANTS]
    parser.add_argument("--variants", nargs="*", choices=variants, default=variants)
    parser.add_argument("--seeds", type=int, choices=range(1, 5), default=1)
    options = parser.parse_args()
    seconds = SearchSettings.parse(time=options.time).time

    print(f"{machine()}\n\n| F1 / AUC | {' | '.join(options.splits)} |")
    print("|---" * (len(options.splits) + 1) + "|")
    for variant in (None, *options.variants):
        cells = [scores(name, variant, seconds, options.seeds) for name in options.splits]
        print(f"| {variant or 'whole'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
