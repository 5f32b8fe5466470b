"""Whether the memory of a real search, workers included, grows with its trials.

    python -m benchmarks.memory [--trials 500]

The trials are random designs, trained for one epoch each on drawn images.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.searches import family_megabytes
from bitnas.coordinator.search import run_search
from bitnas.engine.progress import Observer
from bitnas.settings import SearchSettings
from tests.support import write_class_folders

# Memory depends on the designs in training, so each figure is the median over this many trials.
WINDOW = 20


class Gauge(Observer):
    def __init__(self):
        self.samples = []

    def show(self, progress):
        if progress.phase == "Searching":
            self.samples.append((progress.trials, family_megabytes(psutil.Process())))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    gauge = Gauge()
    settings = SearchSettings(
        trials=trials, epochs=1, sampler="random", pretrained="none", max_params=550_000
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_search(write_class_folders(Path("squares"), 60, 32), settings, gauge, time.monotonic())
    for last in (20 + WINDOW, trials // 4, trials // 2, trials * 3 // 4, trials):
        seen = [memory for done, memory in gauge.samples if last - WINDOW <= done <= last]
        print(f"Trials {last - WINDOW} to {last}: {median(seen):.0f} MB")


if __name__ == "__main__":
    main()
