"""How often each model flags its own test images, other datasets' images and blank frames.

    python -m benchmarks.audits.unfamiliar PROJECT...

Each PROJECT is a folder in which a search has run under the name of a benchmark split.
"""

import csv
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
from onnx.utils import Extractor

import bitnas
from benchmarks.datasets import SPLITS
from bitnas.model.runtime import measure_latency, open_session

OWN_IMAGES, OTHER_IMAGES = 300, 15
BLANKS = [np.full((64, 64, 3), colour, np.uint8) for colour in (0, 128, 255, (0, 0, 255))]


def test_images(split, most):
    with split.labels.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    rows = [rows[k] for k in np.random.default_rng(0).permutation(len(rows))[:most]]
    with zipfile.ZipFile(split.archive) as archive:
        images = [archive.read(row["image"]) for row in rows]
    return images, np.array([row["label"] == split.positive for row in rows])


def added_latency(model):
    """Against the same graph without its second output."""
    whole, rule = onnx.load_model_from_string(model.graph), model.card.preprocessing
    plain = Extractor(onnx.shape_inference.infer_shapes(whole)).extract_model(
        ["image"], ["probability"]
    )
    sessions = [open_session(each.SerializeToString()) for each in (whole, plain)]
    image = np.zeros((1, rule.height, rule.width, rule.channels), np.uint8)
    ours, without = np.median([[measure_latency(s, image) for s in sessions] for _ in range(5)], 0)
    return ours / without - 1


def main():
    others = {split.archive_name: test_images(split, OTHER_IMAGES)[0] for split in SPLITS.values()}
    print(
        "| Model | Own images | Negatives | Positives | Other datasets | Blank frames | Latency |"
    )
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
        print(f"| {split.name} | {' | '.join(cells)} | {added_latency(model):+.0%} |", flush=True)


if __name__ == "__main__":
    main()
