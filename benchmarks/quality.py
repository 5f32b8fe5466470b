"""The default search against a fine-tuned ResNet-18, and against its best starting design.

    python -m benchmarks.quality [--development] [--time 10m] [--splits ...] [--contenders ...]

With --development the test images are left out, and a quarter of `train` is scored instead.
Results are kept in benchmarks/results.
"""

import argparse
from functools import partial
from statistics import fmean

from benchmarks.datasets import PROJECTS, SPLITS, without_test
from benchmarks.results import machine, remembered
from benchmarks.searches import run_search, share_spent_training
from bitnas.settings import SearchSettings

SEEDS = {"stenosis_antczak": 3, "marmot_formulas": 3}
METRICS = {"pneumonia_official": "accuracy"}


def search(split, seconds, seed, _):
    keep_in = PROJECTS / split.name if split == SPLITS[split.name] and seed == 0 else None
    return run_search(split, "--time", seconds, "--seed", seed, keep_in=keep_in)


def start(split, seconds, seed, result_of):
    from benchmarks import best_start

    return best_start.run(split, seconds, seed, result_of("search"))


def resnet(split, seconds, seed, _):
    from benchmarks import resnet  # Only this contender needs timm.

    return resnet.run(split, seconds, seed)


CONTENDERS = {each.__name__: each for each in (search, start, resnet)}


def result(name, development, seconds, seed, contender):
    split = without_test(SPLITS[name], seed % 4) if development else SPLITS[name]
    rival = partial(result, name, development, seconds, seed)
    return remembered(
        f"{'development' if development else 'quality'}/{name}-{contender}-{seconds:g}-{seed}",
        partial(CONTENDERS[contender], split, seconds, seed, rival),
        of_bitnas=contender != "resnet",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--time", default="10m")
    parser.add_argument("--seeds", type=int, help="default: 3 on the two small splits, else 1")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()
    seconds = SearchSettings.parse(time=options.time).time

    print(machine(), end="\n\n")
    print("| Split | Contender | Metric | Mean | Each seed, with its 95% interval | Parameters |")
    print("| --- | --- | --- | --- | --- | --- |")
    costs = {}
    for name in options.splits:
        metric = METRICS.get(name, "f1")
        for contender in options.contenders:
            seeds = options.seeds or SEEDS.get(name, 1)
            results = [
                result(name, options.development, seconds, seed, contender) for seed in range(seeds)
            ]
            scores = [
                [run["test"][f"test_{metric}{end}"] for end in ("", "_low", "_high")]
                for run in results
            ]
            each = "; ".join("{:.3f} ({:.3f} to {:.3f})".format(*score) for score in scores)
            print(
                f"| {name} | {contender} | {metric} | {fmean(score[0] for score in scores):.3f} "
                f"| {each} | {max(run['parameters'] for run in results):,} |",
                flush=True,
            )
            if contender == "search":
                costs[name] = results[0]

    print("\n| Search | Whole command | Workers' share spent training | Peak memory |")
    print("| --- | --- | --- | --- |")
    for name, run in costs.items():
        share = share_spent_training(run)
        print(f"| {name} | {run['seconds']:.0f} s | {share:.1%} | {run['peak_megabytes']:.0f} MB |")


if __name__ == "__main__":
    main()
