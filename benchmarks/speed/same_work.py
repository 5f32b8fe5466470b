"""The same architectures, trained by bitnas and by the plain Optuna script in baseline.py.

    python -m benchmarks.speed.same_work [--architectures 24] [--epochs 3]

No test image is used. The last line is JSON.
"""

import argparse
import json
import sys
import tempfile
import zipfile
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from benchmarks.datasets import SPLITS, without_test
from benchmarks.results import machine, print_table
from benchmarks.searches import run_search, watch
from bitnas.engine.folds import plan_folds
from bitnas.engine.presets import preset_for
from bitnas.settings import SearchSettings
from tests.searches import finished_trials

IMAGE_SIZE = 32
SAME_SPLIT, SAME_ARCHITECTURES, SAME_EPOCHS = "marmot_formulas", 24, 3


def run_baseline(split, *options):
    """It trains and validates on the images that bitnas's first trial would."""
    dataset = split.load(IMAGE_SIZE)
    part, test = dataset.development, dataset.test
    fold = plan_folds(part, preset_for(SearchSettings(protocol="paper")), 0, 1).trial[0]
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
        command = [sys.executable, "-m", "benchmarks.speed.baseline", folder, *options]
        output, seconds, _ = watch(command, folder)
    return json.loads(output.splitlines()[-1]) | {"seconds": seconds}


def same_work(architectures, epochs):
    """Whole commands on both sides, one after the other."""
    split = without_test(SPLITS[SAME_SPLIT])
    work = ["--trials", architectures, "--epochs", epochs]
    options = ["--protocol", "paper", "--sampler", "random", "--image-size", IMAGE_SIZE]
    with tempfile.TemporaryDirectory() as project:
        ours = run_search(split, project, *work, *options)
        finished = finished_trials(Path(project), split.name)
    # A trial that diverged or repeated another was cut short, so the baseline is spared it.
    trials = [trial for trial in finished if trial["outcome"] == "trained"]
    bits = ["".join(map(str, trial["bits"].values())) for trial in trials]
    work[1] = len(trials)
    theirs = run_baseline(split, *work, "--bits", *bits)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", type=int, default=SAME_ARCHITECTURES)
    parser.add_argument("--epochs", type=int, default=SAME_EPOCHS)
    run = same_work(**vars(parser.parse_args()))

    ratio = 0.0 if run["worse"] else run["baseline_seconds"] / run["seconds"]
    sides = [
        f"{run[side + 'seconds']:.0f} s, F1 {run[side + 'f1']:.3f}" for side in ("baseline_", "")
    ]
    verdict = f"{ratio:.1f}x" if ratio else "none: F1 is worse by more than seed noise"
    print(machine())
    print_table(
        ["Plain script", "bitnas", "Ratio", "Standard error of the F1 gap"],
        [[*sides, verdict, f"{run['f1_standard_error']:.3f}"]],
    )
    print(json.dumps({"same_work": ratio}))


if __name__ == "__main__":
    main()
