"""The wall time and memory of a default search on many classes, and on many images.

    python -m benchmarks.speed.large [--sets 100x10000 2x50000] [--time 5m]

A set is CLASSESxIMAGES. Its pictures are drawn, so its score shows only that something was learnt.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.results import RESULTS, origin, print_table, remembered
from benchmarks.searches import fetch_backbones, search_data

SIDE = 128


def draw(folder, classes, images):
    """JPEGs of stripes, with a slant, a width and a tint for each class, on a random ground."""
    rng = np.random.default_rng(0)
    slants, widths = rng.uniform(0, np.pi, classes), rng.uniform(4, 20, classes)
    tints = rng.uniform(-25, 25, (classes, 3))
    down, across = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    for index in range(images):
        label = index % classes
        slant = slants[label] + rng.normal(0, 0.1)
        along = (across * np.cos(slant) + down * np.sin(slant)) / widths[label]
        stripes = np.sin(2 * np.pi * (along + rng.random()))[..., None] * tints[label]
        coarse = Image.fromarray(rng.integers(30, 226, (10, 10, 3), dtype=np.uint8))
        ground = np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        path = folder / f"class{label:03}" / f"{index:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((ground + stripes).astype(np.uint8)).save(path, quality=90)


def measure(classes, images, time):
    fetch_backbones()
    with tempfile.TemporaryDirectory() as project:
        draw(Path(project, "stripes"), classes, images)
        positive = ["--positive", "class001"] if classes == 2 else []
        return search_data(project, "stripes", *positive, "--time", time)


def classes_and_images(text):
    classes, images = map(int, text.split("x"))
    return classes, images


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sets", nargs="+", type=classes_and_images, default=[(100, 10_000), (2, 50_000)])
    add("--time", default="5m")
    add("--refresh", action="store_true", help="repeat the searches that other code made")
    add("--results", type=Path, default=RESULTS, metavar="FOLDER")
    options = parser.parse_args()

    rows, origins = [], set()
    for classes, images in options.sets:
        run = remembered(
            f"large/{classes}x{images}-{options.time}",
            partial(measure, classes, images, options.time),
            folder=options.results,
            refresh=options.refresh,
        )
        cost = [f"{run['seconds']:.0f} s", f"{run['peak_megabytes']:,.0f} MB", str(run["trials"])]
        rows.append([f"{classes:,}", f"{images:,}", *cost, f"{run['test']['test_accuracy']:.3f}"])
        origins.add(origin(run))
    print(f"--time {options.time}", *origins, sep="; ")
    print_table(["Classes", "Images", "Whole command", "Peak memory", "Trials", "Accuracy"], rows)


if __name__ == "__main__":
    main()
