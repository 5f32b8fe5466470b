"""Checks and times the `training` package against a plain Lightning loop with a DataLoader.

    PYTHONPATH=src python -m benchmarks.gpu [--device cuda] [--architectures 40] [--sizes 32 64 128]

It needs only torch, Lightning and NumPy, and draws its own images. The last line is JSON. It
exits 1 if our mean F1 is worse than the plain loop's by over three standard errors.
"""

import argparse
import json
import multiprocessing
import os
import platform
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain
from bitnas.model.metrics import score
from bitnas.space import Shape, Signature
from bitnas.training import tasks
from bitnas.training.hardware import choose_device
from bitnas.training.jobs import Fold, Job, TrainingFailed
from tests.support import draw_images

# The plain script's start-up and the workers' are both left out: each first trains this once.
WARM_UP = replace(plain.random_designs(1)[0], resolution=16, filters=8, conv_layers=2)


def start_worker(device, numbers, ready, file, job):
    try:
        tasks.set_up(device, numbers.get(), cores=1)
        tasks.run_job(file, job)
    finally:
        ready.wait()


def ours(jobs, images, device, workers):
    """As a search does it: several worker processes, and the dearest designs first."""
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["bitnas.training.loop"])
    numbers, ready = context.SimpleQueue(), context.Barrier(workers + 1)
    for number in range(workers):
        numbers.put(number)
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := str(Path(folder, "images.npy")), images)
        warm_up = replace(jobs[0], design=WARM_UP, epochs=1)
        arguments = (device, numbers, ready, file, warm_up)
        with ProcessPoolExecutor(workers, context, start_worker, arguments) as pool:
            for _ in range(workers):
                pool.submit(os.getpid)  # The pool starts a process for each task that waits.
            ready.wait(timeout=120)
            started = time.perf_counter()
            order = sorted(jobs, key=lambda job: -job.design.cost(job.signature).seconds)
            futures = {job.seed: pool.submit(tasks.run_job, file, job) for job in order}
            logits = [logits_of(job, futures[job.seed]) for job in jobs]
            return logits, time.perf_counter() - started


def logits_of(job, future):
    if isinstance(future.exception(), TrainingFailed):
        return np.full(len(job.folds[0].validation), np.nan)
    return future.result().logits


def theirs(jobs, images, device):
    pixels = torch.tensor(images).permute(0, 3, 1, 2).float()
    pixels = (pixels - pixels.mean()) / pixels.std()
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    where = {"accelerator": device.type, "devices": [device.index] if device.type == "cuda" else 1}

    def train(job):
        torch.manual_seed(job.seed)
        learning, scoring = (
            torch.utils.data.TensorDataset(pixels[rows], torch.tensor(job.labels[rows]))
            for rows in job.folds[0]
        )
        shape = Shape(*pixels.shape[1:])
        trainer = plain.fit(job.design, shape, learning, job.epochs, **where, **quiet)
        return plain.logits(trainer, scoring)

    train(replace(jobs[0], design=replace(WARM_UP, resolution=pixels.shape[2]), epochs=1))
    started = time.perf_counter()
    return [train(job) for job in jobs], time.perf_counter() - started


def workload(size, options):
    labels = (np.arange(options.images) % 2).astype(np.uint8)
    fold = Fold(*np.split(np.arange(options.images), [options.images * 4 // 5]))
    jobs = [
        Job(
            replace(design, resolution=size),
            Signature(Shape(1, size, size)),
            labels,
            (fold,),
            options.epochs,
            seed,
        )
        for seed, design in enumerate(plain.random_designs(options.architectures))
    ]
    return jobs, draw_images(labels, size)[..., None]


def measure(size, options, workers):
    jobs, images = workload(size, options)
    sides = {
        "ours": ours(jobs, images, options.device, workers),
        "plain": theirs(jobs, images, choose_device(options.device)),
    }
    truth = jobs[0].labels[jobs[0].folds[0].validation]
    f1 = {
        side: [score(truth, each, threshold=0)["f1"] for each in logits]
        for side, (logits, _) in sides.items()
    }
    differences = np.subtract(f1["ours"], f1["plain"])
    return {
        "size": size,
        **{f"{side}_trials_a_minute": 60 * len(jobs) / sides[side][1] for side in sides},
        "speed_up": sides["plain"][1] / sides["ours"][1],
        **{f"{side}_f1": np.mean(f1[side]) for side in sides},
        "f1_standard_error": differences.std(ddof=1) / len(differences) ** 0.5,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, help="by default, as many as a search starts")
    parser.add_argument("--architectures", type=int, default=40)
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--images", type=int, default=250)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()

    cores = os.cpu_count()
    device = choose_device(options.device)
    options.device = str(device)  # The plain loop has one card, so we do too.
    useful = tasks.set_up(options.device, 0, cores)
    workers = options.workers or min(cores, useful or cores)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    rows = []
    for size in options.sizes:
        rows.append(measure(size, options, workers))
        print(", ".join(f"{name} {value:.3g}" for name, value in rows[-1].items()), flush=True)
    print(json.dumps({"hardware": hardware, "workers": workers, "sizes": rows}))
    if any(row["plain_f1"] - row["ours_f1"] > 3 * row["f1_standard_error"] for row in rows):
        sys.exit("Our F1 is worse than the plain loop's by more than seed noise.")


if __name__ == "__main__":
    main()
