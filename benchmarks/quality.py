"""The default search against a fine-tuned ResNet-18, and against its own starting designs.

    python -m benchmarks.quality [--development] [--time 10m] [--splits ...] [--contenders ...]

With --development the test images are left out, and a quarter of `train` is scored instead.
Results are kept in benchmarks/.work/results: delete them to measure changed code.
"""

import argparse
from functools import partial
from statistics import fmean

from benchmarks.datasets import SPLITS, remembered, run_search, without_test
from bitnas.settings import SearchSettings
from bitnas.space.starts import STARTS

SEEDS = {"stenosis_antczak": 3, "marmot_formulas": 3}
METRICS = {"pneumonia_official": "accuracy"}


def search(split, seconds, seed):
    return run_search(split, "--time", seconds, "--seed", seed)


def starts(split, seconds, seed):
    """Only the starting designs are tried, and the best get the rest of the time."""
    return run_search(split, "--time", seconds, "--seed", seed, "--trials", len(STARTS))


def resnet(split, seconds, seed):
    from benchmarks import resnet  # Only this contender needs timm.

    return resnet.run(split, seconds, seed)


def main():
    contenders = {each.__name__: each for each in (search, starts, resnet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--time", default="10m")
    parser.add_argument("--seeds", type=int, help="default: 3 on the two small splits, else 1")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--contenders", nargs="+", choices=contenders, default=list(contenders))
    options = parser.parse_args()
    seconds = SearchSettings.parse(time=options.time).time
    scored_on = "development" if options.development else "test"

    print("| Split | Contender | Metric | Mean | Each seed, with its 95% interval | Parameters |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in options.splits:
        split = without_test(SPLITS[name]) if options.development else SPLITS[name]
        metric = METRICS.get(name, "f1")
        for contender in options.contenders:
            results = [
                remembered(
                    f"quality-{scored_on}-{name}-{contender}-{seconds:g}-{seed}",
                    partial(contenders[contender], split, seconds, seed),
                )
                for seed in range(options.seeds or SEEDS.get(name, 1))
            ]
            scores = [
                [result["test"][f"test_{metric}{end}"] for end in ("", "_low", "_high")]
                for result in results
            ]
            each = "; ".join("{:.3f} ({:.3f} to {:.3f})".format(*score) for score in scores)
            print(
                f"| {name} | {contender} | {metric} | {fmean(score[0] for score in scores):.3f} "
                f"| {each} | {max(result['parameters'] for result in results):,} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
