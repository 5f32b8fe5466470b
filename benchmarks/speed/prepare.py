"""How fast data is prepared: large JPEGs against a plain Pillow loop, and growth with image count.

python -m benchmarks.speed.prepare [jpegs] [growth]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings

JPEGS = 100
REPEATS = 3


def timed(work, *arguments):
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def show(title, seconds, unit="s"):
    print(f"{title:<44}{seconds[0]:7.2f} {unit} wall {seconds[1]:7.2f} {unit} CPU", flush=True)


def write_images(folder, indices, size, mode, suffix):
    """Smooth random pictures under fine grain, which compress about as well as photographs."""
    rng = np.random.default_rng(indices[0])
    bands = len(mode)
    grain = rng.integers(0, 24, (size[1], size[0], bands), dtype=np.uint8).squeeze()
    for index in indices:
        coarse = rng.integers(0, 232, (12, 12, bands), dtype=np.uint8).squeeze()
        smooth = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR))
        path = folder / ("no", "yes")[index % 2] / f"{index:06}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(smooth + grain).save(path, quality=90)
    time.sleep(2)  # The cache does not trust the times of a file that was only just written.


def plain_loop(folder, mode):
    paths = sorted(folder.rglob("*.jpg"))
    return np.stack([np.asarray(Image.open(p).convert(mode).resize((128, 128))) for p in paths])


def run(folder, state):
    return prepare(folder, DataSettings(), state=state, name="benchmark")


def jpegs(scratch):
    for mode in ("RGB", "L"):
        folder = scratch / mode
        write_images(folder, range(JPEGS), (2000, 2000), mode, ".jpg")
        rounds = [
            (timed(plain_loop, folder, mode), timed(run, folder, scratch / f"{mode}{repeat}"))
            for repeat in range(REPEATS)
        ]
        plain, first = np.median(rounds, axis=0)
        show(f"{JPEGS} {mode} JPEGs of 2000 x 2000: plain loop", plain)
        show("  prepare", first)
        show("  speed-up", plain / first, "x")
        show("  prepare again", timed(run, folder, scratch / f"{mode}0"))


def growth(scratch):
    folder, firsts = scratch / "many", []
    for start, count in ((0, 5_000), (5_000, 50_000)):
        write_images(folder, range(start, count), (64, 64), "L", ".png")
        firsts.append(timed(run, folder, scratch / str(count)))
        show(f"{count:,} PNGs of 64 x 64: prepare", firsts[-1])
        show("  prepare again", timed(run, folder, scratch / str(count)))
    show("50,000 against 5,000", firsts[1] / firsts[0], "x")
    print(f"Resident memory at the end: {psutil.Process().memory_info().rss / 2**20:.0f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["jpegs", "growth"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"jpegs": jpegs, "growth": growth}[name](Path(scratch))
