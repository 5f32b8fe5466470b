"""What the peers share: their arguments, reading the original images, and their last line."""

import argparse
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.datasets import Split
from bitnas.model.calibration import Calibration


class Side(NamedTuple):
    files: list[bytes]
    labels: np.ndarray
    groups: np.ndarray

    def pixels(self, height, width):
        """uint8, as [image, channel, row, column]."""

        def decode(content):
            image = Image.open(io.BytesIO(content)).convert("RGB")
            return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return torch.from_numpy(np.stack(list(pool.map(decode, self.files)))).permute(
                0, 3, 1, 2
            )

    def usual_size(self):
        """The median width and height."""
        return np.median([Image.open(io.BytesIO(each)).size for each in self.files[::5]], axis=0)


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--positive")
    parser.add_argument("--weights", required=True)
    return parser


def read_sides(options):
    """The training and the test side. Of two classes, the positive one is 1."""
    split = Split("", "", options.positive, options.labels)
    train, test = split.rows("train"), split.rows("test")
    classes = sorted({row["label"] for row in train}, key=lambda c: (c == options.positive, c))
    with zipfile.ZipFile(options.archive) as archive:
        return [
            Side(
                [archive.read(row["image"]) for row in rows],
                np.array([classes.index(row["label"]) for row in rows]),
                np.unique([row["group"] for row in rows], return_inverse=True)[1],
            )
            for rows in (train, test)
        ]


def pretrained(model, weights, **options):
    overlay = {"file": weights}
    return timm.create_model(model, pretrained=True, pretrained_cfg_overlay=overlay, **options)


def normalised(network, pixels):
    """From pixels between 0 and 1."""
    config = network.pretrained_cfg
    mean, spread = (torch.tensor(config[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
    return (pixels - mean) / spread


def calibrated_loss(logits, labels):
    """The log loss of held-out logits, once they are calibrated."""
    if not np.isfinite(logits).all():
        return np.inf
    shares = Calibration.fit(logits, labels).probabilities(logits)
    if shares.ndim == 1:
        shares = np.stack([1 - shares, shares], axis=1)
    return float(-np.log(shares[np.arange(len(labels)), labels].clip(1e-9)).mean())


def answer(held_out_logits, held_out_labels, test_logits, test, **facts):
    """Print the test probabilities, with bitnas's own calibration and threshold."""
    calibration = Calibration.fit(held_out_logits, held_out_labels)
    predictions = {
        "labels": test.labels.tolist(),
        "probabilities": calibration.probabilities(test_logits).tolist(),
        "threshold": calibration.threshold,
        "groups": test.groups.tolist(),
    }
    print(json.dumps({"predictions": predictions} | facts))
