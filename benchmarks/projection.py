"""Projects what the paper's whole study would cost, from the cost model and a few real trainings.

python -m benchmarks.projection
"""

import time
from statistics import fmean

import numpy as np

from benchmarks.plain import random_designs
from bitnas.space import Shape, Signature
from bitnas.training import tasks
from bitnas.training.jobs import Fold, Job

# Images after the cut to 1:1, and their side.
DATASETS = ((2752, 64), (1554, 64), (250, 32), (608, 64), (3166, 64))
TRAININGS = 4 * 30 * 200  # a dataset
EPOCHS = 20
TIMED_DESIGNS, TIMED_IMAGES = 24, 64


def measured_pace():
    """Processor seconds for each second of the cost model, at 64 pixels."""
    tasks.set_up("cpu", 0, cores=1)
    images = np.random.default_rng(0).integers(0, 256, (TIMED_IMAGES, 64, 64, 1), np.uint8)
    tasks.hold("noise", images)
    rows = np.arange(TIMED_IMAGES)
    designs = random_designs(TIMED_DESIGNS)
    signature = Signature.of(images.shape)
    started = time.process_time()
    for design in designs:
        tasks.run_job(
            "noise",
            Job(design, signature, (rows % 2).astype(np.uint8), (Fold(rows, rows[:0]),), 1, 0),
        )
    modelled = TIMED_IMAGES * sum(each.cost(signature).seconds for each in designs)
    return (time.process_time() - started) / modelled


def main():
    pace, designs = measured_pace(), random_designs(1000)
    trial_seconds = [
        pace
        * 0.8
        * images
        * EPOCHS
        * fmean(d.cost(Signature(Shape(1, side, side))).seconds for d in designs)
        for images, side in DATASETS
    ]
    print(f"Pace {pace:.2f}; mean seconds a trial: {[round(each) for each in trial_seconds]}")
    for workers in (8, 64):
        days = TRAININGS * sum(trial_seconds) / workers / 86400
        rate = workers / min(trial_seconds)
        print(f"{workers} workers: {days:.0f} days, at most {rate:.1f} trials a second")


if __name__ == "__main__":
    main()
