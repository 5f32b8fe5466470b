"""How many trials a second the coordinator can handle, with stand-in trials that take no time.

    python -m benchmarks.speed.ceiling [--trials 2000]

Optuna's journal, MLflow, the finals, the report and the registry are all real.
"""

import argparse
import contextlib
import tempfile
import time
from concurrent.futures import Future
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from bitnas.coordinator.search import run_search
from bitnas.data.catalogue.digits import write_digits
from bitnas.engine import resources
from bitnas.engine.progress import Observer
from bitnas.settings import SearchSettings
from bitnas.training import tasks
from bitnas.training.jobs import Trained
from bitnas.workers.interface import Workers


class StandIns(Workers):
    """Answers each trial at once with noisy logits. The finals are really trained."""

    def __init__(self, observer):
        self._observer = observer
        tasks.set_up("cpu", 0, cores=1)

    def share(self, file):
        return str(file)

    def ready(self):
        return 8

    def expected(self):
        return 8

    def abandon(self, future):
        future.cancel()

    def submit(self, fn, /, *args):
        future = Future()
        if self._observer.phase == "Searching":
            future.set_result(self._stand_in(args[1]))
        else:
            future.set_result(fn(*args))
        return future

    def _stand_in(self, job):
        rows = np.concatenate([fold.validation for fold in job.folds])
        logits = np.random.default_rng(job.seed).normal(job.labels[rows] - 0.5).astype(np.float32)
        return Trained(
            rows,
            logits,
            [0.5] * 20,
            job.epochs,
            1.0,
            0.7,
            False,
            {"filters": np.zeros(50_000, np.float32)},
        )


class Timer(Observer):
    def __init__(self):
        self.phase = None
        self.samples = []

    def say(self, message):
        pass

    def show(self, progress):
        self.phase = progress.phase
        if progress.phase == "Searching":
            memory = psutil.Process().memory_info().rss / 1e6
            self.samples.append((time.monotonic(), progress.trials, memory))


def search_with_stand_ins(data, **options):
    """Returns the time, the trials done and the coordinator's megabytes, twice a second."""
    timer = Timer()
    with patch.object(resources, "start_workers", return_value=StandIns(timer)):
        run_search(
            data, SearchSettings(epochs=1, pretrained="none", **options), timer, time.monotonic()
        )
    return timer.samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_digits(Path("digits"))
        samples = search_with_stand_ins(Path("digits"), positive="odd", trials=trials)
    # Up to the very end, because MLflow is written in the background and may lag behind.
    seconds = time.monotonic() - samples[0][0]
    print(f"{trials} stand-in trials in {seconds:.1f} s: {trials / seconds:.1f} a second")
    for least in (20, trials // 4, trials * 0.95):
        _, done, memory = next(sample for sample in samples if sample[1] >= least)
        print(f"Coordinator's memory at trial {done}: {memory:.0f} MB")


if __name__ == "__main__":
    main()
