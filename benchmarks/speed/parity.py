"""Whether our training gives worse networks than the plain loop, on more pairs than same_work has.

    python -m benchmarks.speed.parity [--architectures 100]

The architectures are random among the cheap ones, and each has a fold and a seed of its own.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from benchmarks import gpu, plain
from benchmarks.datasets import SPLITS
from benchmarks.speed.same_work import IMAGE_SIZE, SAME_EPOCHS, SAME_SPLIT
from bitnas.engine.folds import plan_folds
from bitnas.engine.presets import preset_for
from bitnas.model.metrics import score
from bitnas.settings import SearchSettings
from bitnas.space import Signature
from bitnas.training import tasks
from bitnas.training.jobs import Job

CHEAP_SECONDS = 1e-3  # an image, by the cost model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", type=int, default=100)
    count = parser.parse_args().architectures
    tasks.set_up("cpu", 0, cores=1)
    part = SPLITS[SAME_SPLIT].load(IMAGE_SIZE).development
    signature, preset = (
        Signature.of(part.images.shape),
        preset_for(SearchSettings(protocol="paper")),
    )
    designs = (replace(each, resolution=IMAGE_SIZE) for each in plain.random_designs(20 * count))
    cheap = [each for each in designs if each.cost(signature).seconds < CHEAP_SECONDS][-count:]
    jobs = [
        Job(
            design,
            signature,
            part.labels,
            plan_folds(part, preset, seed, 1).trial,
            SAME_EPOCHS,
            seed,
        )
        for seed, design in enumerate(cheap)
    ]
    truths, images = [part.labels[job.folds[0].validation] for job in jobs], np.array(part.images)
    ours, theirs = (
        [score(*pair, threshold=0) for pair in zip(truths, logits, strict=True)]
        for logits, _ in (
            gpu.ours(jobs, images, "cpu", workers=2),
            gpu.theirs(jobs, images, torch.device("cpu")),
        )
    )
    print(f"| {len(jobs)} pairs | Plain loop | bitnas | Standard error of the gap |")
    for name in ("f1", "accuracy", "auc"):
        before, after = (np.array([each[name] for each in side]) for side in (theirs, ours))
        error = (after - before).std(ddof=1) / len(jobs) ** 0.5
        print(f"| {name} | {before.mean():.3f} | {after.mean():.3f} | {error:.3f} |")
    for name, silent in (("recall", "positive"), ("specificity", "negative")):
        counts = (str(sum(each[name] == 0 for each in side)) for side in (theirs, ours))
        print(f"| Networks that find no {silent} | {' | '.join(counts)} | |")


if __name__ == "__main__":
    main()
