"""Checks and times the `training` package against a plain Lightning loop with a DataLoader.

    PYTHONPATH=src python -m benchmarks.gpu [--device cuda] [--architectures 40] [--sizes 32 64 128]

It needs only torch, Lightning and NumPy, and draws its own images. The last line is JSON. It
exits 1 if our mean F1 is worse than the plain loop's by over three standard errors.
"""

import argparse
import json
import logging
import platform
import sys
import time
import warnings
from dataclasses import replace

import numpy as np
import torch

from benchmarks import plain
from bitnas.model.metrics import score
from bitnas.space import Shape
from bitnas.training.hardware import choose_device, make_resident
from bitnas.training.jobs import Fold, Job, TrainingFailed
from bitnas.training.loop import train
from tests.support import draw_images


def ours(design, images, labels, fold, epochs, seed, device):
    try:
        return train(Job(design, labels, (fold,), epochs, seed), images, device).logits
    except TrainingFailed:
        return np.full(len(fold.validation), np.nan)


def theirs(design, images, labels, fold, epochs, seed, device):
    torch.manual_seed(seed)
    pixels = images.permute(0, 3, 1, 2).float()
    pixels = (pixels - pixels.mean()) / pixels.std()
    learning, scoring = (
        torch.utils.data.TensorDataset(pixels[rows], torch.tensor(labels[rows])) for rows in fold
    )
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    shape = Shape(*pixels.shape[1:])
    trainer = plain.fit(
        design, shape, learning, epochs, accelerator=device.type, devices=1, **quiet
    )
    return plain.logits(trainer, scoring)


def measure(size, options, device):
    labels = (np.arange(options.images) % 2).astype(np.uint8)
    images = torch.tensor(draw_images(labels, size)[..., None])
    fold = Fold(*np.split(np.arange(options.images), [options.images * 4 // 5]))
    designs = [
        replace(design, resolution=size) for design in plain.random_designs(options.architectures)
    ]
    sides = {"ours": (ours, make_resident(images, device)), "plain": (theirs, images)}
    seconds, f1 = dict.fromkeys(sides, 0.0), {side: [] for side in sides}
    for seed, design in enumerate(designs):
        # Whoever goes first pays cuDNN's set-up for the shapes, so the sides take turns.
        for side in sorted(sides, reverse=seed % 2 == 1):
            run, held = sides[side]
            started = time.perf_counter()
            logits = run(design, held, labels, fold, options.epochs, seed, device)
            seconds[side] += time.perf_counter() - started
            f1[side].append(score(labels[fold.validation], logits, threshold=0)["f1"])
    differences = np.subtract(f1["ours"], f1["plain"])
    return {
        "size": size,
        **{f"{side}_trials_a_minute": 60 * len(designs) / seconds[side] for side in sides},
        "speed_up": seconds["plain"] / seconds["ours"],
        **{f"{side}_f1": np.mean(f1[side]) for side in sides},
        "f1_standard_error": differences.std(ddof=1) / len(differences) ** 0.5,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--architectures", type=int, default=40)
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--images", type=int, default=250)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")

    device = choose_device(options.device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    rows = []
    for size in options.sizes:
        rows.append(measure(size, options, device))
        print(", ".join(f"{name} {value:.3g}" for name, value in rows[-1].items()), flush=True)
    print(json.dumps({"device": str(device), "hardware": hardware, "sizes": rows}))
    if any(row["plain_f1"] - row["ours_f1"] > 3 * row["f1_standard_error"] for row in rows):
        sys.exit("Our F1 is worse than the plain loop's by more than seed noise.")


if __name__ == "__main__":
    main()
