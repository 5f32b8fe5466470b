"""bitnas against the plain Optuna script in baseline.py. The last line is JSON.

    python -m benchmarks.speed [--measures same_work time_to_quality] [--splits ...] [--seeds 3]

No test image is used: a quarter of `train`, another for each seed, is held out in their place.
The long runs of time_to_quality are kept in benchmarks/results.
"""

import argparse
import json
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from benchmarks.datasets import SPLITS, without_test
from benchmarks.results import machine, remembered
from benchmarks.searches import run_search, share_spent_training, watch
from bitnas.engine.folds import plan_folds
from bitnas.engine.presets import preset_for
from bitnas.settings import SearchSettings

IMAGE_SIZE = 32
SAME_SPLIT, SAME_ARCHITECTURES, SAME_EPOCHS = "marmot_formulas", 24, 3
LADDER = [7.5, 15, 30, 60, 120, 240, 480, 960]
LADDER_SPLITS = ["stenosis_antczak", "marmot_formulas"]


def run_baseline(split, protocol, seed, *options):
    """It trains and validates on the images that bitnas's first trial would under `protocol`."""
    dataset = split.load(IMAGE_SIZE)
    part, test = dataset.development, dataset.test
    fold = plan_folds(part, preset_for(SearchSettings(protocol=protocol)), seed, 1).trial[0]
    sides = {
        "train": (part, fold.train),
        "validation": (part, fold.validation),
        "test": (test, np.arange(len(test.labels))),
    }
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(split.archive) as archive:
        for side, (images, rows) in sides.items():
            for row in rows:
                name = images.names[row]
                file = Path(folder, side, str(images.labels[row]), f"{row}{Path(name).suffix}")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(archive.read(name))
        command = [sys.executable, "-m", "benchmarks.baseline", folder, "--seed", seed, *options]
        output, seconds, _ = watch(command, folder)
    return json.loads(output.splitlines()[-1]) | {"seconds": seconds}


def same_work():
    """Whole commands on both sides, one after the other."""
    split = without_test(SPLITS[SAME_SPLIT])
    work = ["--trials", SAME_ARCHITECTURES, "--epochs", SAME_EPOCHS]
    ours = run_search(
        split, *work, "--protocol", "paper", "--sampler", "random", "--image-size", IMAGE_SIZE
    )
    # A trial that diverged or repeated another was cut short, so the baseline is spared it.
    trials = [trial for trial in ours["trials"] if trial["outcome"] == "trained"]
    work[1] = len(trials)
    theirs = run_baseline(split, "paper", 0, *work, "--bits", *(each["bits"] for each in trials))
    ours_f1 = [trial["fitness"] for trial in trials]
    gains = [mine - other for mine, other in zip(ours_f1, theirs["validation_f1"], strict=True)]
    error = stdev(gains) / len(gains) ** 0.5
    return {
        "f1_standard_error": error,
        "worse": fmean(gains) < -2 * error,
        "baseline_seconds": theirs["seconds"],
        "seconds": ours["seconds"],
        "baseline_f1": fmean(theirs["validation_f1"]),
        "f1": fmean(ours_f1),
    }


def time_to_quality(name, seeds, variant):
    """The first rung at which our mean held-out F1 reaches the baseline's, or None."""
    splits = {seed: without_test(SPLITS[name], seed) for seed in range(seeds)}
    theirs = [
        remembered(
            f"baseline/{name}-{seed}",
            partial(run_baseline, split, "default", seed),
            of_bitnas=False,
        )
        for seed, split in splits.items()
    ]
    goal = fmean(run["test_f1"] for run in theirs)
    for rung in LADDER:
        ours = [
            remembered(
                f"ladder/{name}-{variant or 'whole'}-{rung}-{seed}",
                partial(run_search, split, "--time", rung, "--seed", seed, variant=variant),
            )
            for seed, split in splits.items()
        ]
        if (f1 := fmean(run["test"]["test_f1"] for run in ours)) >= goal:
            return {
                "baseline_seconds": fmean(run["seconds"] for run in theirs),
                # A command that runs over is charged what it took.
                "seconds": max(rung, fmean(run["seconds"] for run in ours)),
                "baseline_f1": goal,
                "f1": f1,
            }
    return None


def training_share():
    """The workers' share of a five-minute search that is spent training."""
    run = remembered(
        f"share/{SAME_SPLIT}", partial(run_search, without_test(SPLITS[SAME_SPLIT]), "--time", 300)
    )
    return share_spent_training(run)


def show(title, row):
    """Print a row of the table, and return its ratio."""
    if row is None:
        print(f"| {title} | | not reached in {LADDER[-1]} s | |", flush=True)
        return 0.0
    ratio = row["baseline_seconds"] / row["seconds"]
    sides = (
        f"{row[side + 'seconds']:.0f} s, F1 {row[side + 'f1']:.3f}" for side in ("baseline_", "")
    )
    verdict = "none: F1 is worse by more than seed noise" if row.get("worse") else f"{ratio:.1f}x"
    if "f1_standard_error" in row:
        verdict += f" (the F1 gap's standard error is {row['f1_standard_error']:.3f})"
    print(f"| {title} | {' | '.join(sides)} | {verdict} |", flush=True)
    return 0.0 if row.get("worse") else ratio


def main():
    measures = ["same_work", "time_to_quality", "time_to_quality_without_starts", "training_share"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=measures, default=measures)
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=LADDER_SPLITS)
    parser.add_argument("--seeds", type=int, choices=range(1, 5), default=3)
    options = parser.parse_args()

    print(f"{machine()}\n\n| Measure | Plain script | bitnas | Ratio |\n|---|---|---|---|")
    ratios = {}
    for measure in options.measures:
        if measure == "same_work":
            ratios[measure] = show(measure, same_work())
        elif measure == "training_share":
            ratios[measure] = training_share()
            print(f"| {measure} | | {ratios[measure]:.1%} | |", flush=True)
        else:
            variant = None if measure == "time_to_quality" else "no-starts"
            ratios[measure] = min(
                show(f"{measure}, {name}", time_to_quality(name, options.seeds, variant))
                for name in options.splits
            )
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
