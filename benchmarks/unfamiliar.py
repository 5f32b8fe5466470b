"""How often each model flags its own test images, other datasets' images and blank frames.

    python -m benchmarks.unfamiliar PROJECT...

Each PROJECT is a folder in which a search has run under the name of a benchmark split.
"""

import csv
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import bitnas
from benchmarks.datasets import SPLITS

OWN_IMAGES, OTHER_IMAGES = 300, 15
BLANKS = [np.full((64, 64, 3), colour, np.uint8) for colour in (0, 128, 255, (0, 0, 255))]


def test_images(split, most):
    with split.labels.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    rows = [rows[k] for k in np.random.default_rng(0).permutation(len(rows))[:most]]
    with zipfile.ZipFile(split.archive) as archive:
        images = [archive.read(row["image"]) for row in rows]
    return images, np.array([row["label"] == split.positive for row in rows])


def main():
    others = {split.archive_name: test_images(split, OTHER_IMAGES)[0] for split in SPLITS.values()}
    print("| Model | Own images | Negatives | Positives | Other datasets | Blank frames |")
    for project in map(Path, sys.argv[1:]):
        split = next(
            each for each in SPLITS.values() if (project / "mlruns/studies" / each.name).exists()
        )
        with chdir(project):
            model = bitnas.load(split.name)

        def flags(images, model=model):
            return np.array([each.unfamiliar for each in model.predict(images)])

        images, positive = test_images(split, OWN_IMAGES)
        own = flags(images)
        strange = [
            flags(each).mean() for name, each in others.items() if name != split.archive_name
        ]
        shares = (own, own[~positive], own[positive], np.array(strange), flags(BLANKS))
        cells = (f"{each.mean():.1%}" if len(each) else "" for each in shares)
        print(f"| {split.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
