"""Trains random 29-bit architectures once, so that samplers can be tuned on a surrogate.

    python -m benchmarks.samplers.train_tables stenosis_antczak

Rows are appended to tables/NAME.csv, so a stopped run goes on where it was. Only the
`train` side of the split is used: one fold to learn from and another to score on.
"""

import argparse
import csv
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import SPLITS
from benchmarks.samplers.surrogate import TABLES
from bitnas.data.splits.folds import assign_folds
from bitnas.model.calibration import Calibration
from bitnas.model.metrics import score
from bitnas.space import Signature
from bitnas.space.scratch import PAPER_SPACE
from bitnas.training import tasks
from bitnas.training.jobs import Fold, Job, TrainingFailed

IMAGE_SIZE = 16


class Plan(NamedTuple):
    rows: int
    epochs: int
    training_folds: tuple[int, ...]  # of three; fold 0 is for scoring


PLANS = {"stenosis_antczak": Plan(400, 10, (1, 2)), "marmot_formulas": Plan(200, 3, (1,))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PLANS)
    name = parser.parse_args().name
    plan, part = PLANS[name], SPLITS[name].load(IMAGE_SIZE).development
    fold_of = assign_folds(part.labels, part.groups, 3, seed=0)
    fold = Fold(np.flatnonzero(np.isin(fold_of, plan.training_folds)), np.flatnonzero(fold_of == 0))
    strings = np.random.default_rng(0).integers(0, 2, (plan.rows, len(PAPER_SPACE.bit_names)))
    tasks.set_up("auto", 0, cores=1)

    table = TABLES / f"{name}.csv"
    if not table.exists():
        table.write_text("bits,f1,accuracy,auc\n")
    done = len(table.read_text().splitlines()) - 1
    with table.open("a", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        for seed, bits in list(enumerate(strings))[done:]:
            design = PAPER_SPACE.decode(dict(zip(PAPER_SPACE.bit_names, bits, strict=True)))
            job = Job(
                design, Signature.of(part.images.shape), part.labels, (fold,), plan.epochs, seed
            )
            try:
                logits = tasks.run_job(str(part.path), job).logits
                scores = score(part.labels[fold.validation], Calibration().probabilities(logits))
                cells = [f"{scores[metric]:.4f}" for metric in ("f1", "accuracy", "auc")]
            except TrainingFailed:
                cells = ["", "", ""]
            writer.writerow(["".join(map(str, bits)), *cells])


if __name__ == "__main__":
    main()
