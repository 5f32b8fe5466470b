"""Proves and times bitnas on a GPU. It needs no network and no data.

    python -m benchmarks.gpu [PART...] [--device cuda]

The parts are `tests`, `trials`, `backbones` and `searches`. Each result is a line of JSON. It exits
1 if a check fails, or if our mean F1 is worse than the plain loop's by over three standard errors.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from lightning.fabric.plugins.environments import LightningEnvironment
from PIL import Image

from benchmarks import plain
from bitnas.data.prepare import prepare
from bitnas.model.metrics import score
from bitnas.settings import DataSettings
from bitnas.space import Shape, Signature
from bitnas.space.pretrained import BACKBONES, PretrainedDesign
from bitnas.training import tasks
from bitnas.training.hardware import choose_device
from bitnas.training.jobs import Diverged, Extraction, Fold, Job
from bitnas.workers.local import LocalWorkers
from tests.backbones import write_random_weights
from tests.support import draw_images, run_bitnas, write_class_folders

# The plain script's start-up and the workers' are both left out: each first trains this once.
WARM_UP = replace(plain.random_designs(1)[0], resolution=16, filters=8, conv_layers=2)


@contextmanager
def warm_workers(count, device, images, warm_up):
    """A search's workers, and the name that they know the images by."""
    with tempfile.TemporaryDirectory() as folder, LocalWorkers(count, device) as workers:
        np.save(file := Path(folder, "images.npy"), images)
        shared = workers.share(file)
        while workers.ready() < workers.expected():
            time.sleep(0.05)
        count = workers.expected()
        list(workers.map(tasks.run_job, [shared] * count, [warm_up] * count))
        yield workers, shared


def ours(jobs, images, device, workers):
    """As a search does it: several worker processes, and the dearest designs first."""
    warm_up = replace(jobs[0], design=WARM_UP, epochs=1)
    with warm_workers(workers, device, images, warm_up) as (pool, shared):
        started = time.perf_counter()
        order = sorted(jobs, key=lambda job: -job.design.cost(job.signature).seconds)
        futures = {job.seed: pool.submit(tasks.run_job, shared, job) for job in order}
        logits = [logits_of(job, futures[job.seed]) for job in jobs]
        return logits, time.perf_counter() - started


def logits_of(job, future):
    if isinstance(future.exception(), Diverged):
        return np.full(len(job.folds[0].validation), np.nan)
    return future.result().logits


def theirs(jobs, images, device):
    pixels = torch.tensor(images).permute(0, 3, 1, 2).float()
    pixels = (pixels - pixels.mean()) / pixels.std()
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    where = {"accelerator": device.type, "devices": [device.index] if device.type == "cuda" else 1}
    where["plugins"] = [LightningEnvironment()]  # Else it may try to start the host's MPI.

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


def measure(size, options):
    jobs, images = workload(size, options)
    sides = {
        "ours": ours(jobs, images, options.device, options.workers),
        "plain": theirs(jobs, images, torch.device(options.device)),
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


def tests(options):
    if not torch.cuda.is_available():
        yield {"skipped": "there is no CUDA GPU"}
        return
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/training/test_gpu.py"]
    yield {"passed": subprocess.run(command, stdout=sys.stderr).returncode == 0}


def trials(options):
    """The paper's networks, against a plain Lightning loop with a DataLoader."""
    for size in options.sizes:
        row = measure(size, options)
        yield row | {
            "passed": bool(row["plain_f1"] - row["ours_f1"] <= 3 * row["f1_standard_error"])
        }


def backbones(options):
    """Images a second: decoding JPEG files, and then each backbone's features and fine-tuning."""
    with tempfile.TemporaryDirectory() as folder:
        photos = write_photos(Path(folder, "photos"), options.photos)
        started = time.perf_counter()
        dataset = prepare(photos, DataSettings(), state=Path(folder), name=None, large=True)
        yield {"decoded_a_second": options.photos / (time.perf_counter() - started)}

        part = dataset.development
        signature, rows = Signature.of(part.images.shape), np.arange(len(part.labels))
        job = Job(WARM_UP, signature, part.labels, (Fold(rows, rows[:0]),), epochs=0.01, seed=0)
        with warm_workers(1, options.device, part.images, job) as (worker, shared):
            for backbone in BACKBONES[: options.backbones]:
                design, base = (
                    PretrainedDesign(backbone),
                    write_random_weights(backbone.model, folder),
                )
                extraction = Extraction(design, signature, base, rows)
                _, warm = worker.map(tasks.run_extraction, [shared] * 2, [extraction] * 2)
                design = replace(design, tuning="all", learning_rate=1e-5)
                tuning = replace(job, design=design, base=base, epochs=options.tuning_epochs)
                tuned = worker.submit(tasks.run_job, shared, tuning).result()
                yield {
                    "backbone": backbone.model,
                    "extracted_a_second": len(rows) / warm.seconds,
                    "fine_tuned_a_second": len(rows) * tuned.epochs / tuned.seconds,
                }


def write_photos(folder, count):
    """Smooth colour JPEG files of 500 x 375 pixels, with a bright square in every other one."""
    rng = np.random.default_rng(0)

    def write(index, grey, tint):
        file = folder / ("negative", "positive")[index % 2] / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(grey[..., None] + tint).resize((500, 375)).save(file, quality=90)

    greys = draw_images(np.arange(count) % 2, 64)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count), greys, rng.integers(0, 6, (count, 64, 64, 3), np.uint8)))
    return folder


def searches(options):
    """The shipped model is tested on the CPU, so its score shows that it carries over."""
    kinds = {
        "paper": ["--protocol", "paper", "--trials", options.trials, "--epochs", options.epochs],
        "scratch": ["--time", options.time, "--pretrained", "none"],
        "pretrained": ["--time", options.time, "--pretrained"],
    }
    shared = ["--json", "--device", options.device]
    shared += ["--workers", options.workers] if options.workers else []
    for kind in options.searches:
        with tempfile.TemporaryDirectory() as project:
            data = options.data or write_class_folders(Path(project, "squares"), 125, 32)
            if kind == "pretrained":
                weights = options.weights or write_random_weights(BACKBONES[0].model, project)
                kinds[kind].append(Path(weights).absolute())
            started = time.perf_counter()
            done = run_bitnas("search", data.absolute(), *kinds[kind], *shared, cwd=project)
            seconds, result = time.perf_counter() - started, json.loads(done.stdout)
        yield {
            "search": kind,
            "seconds": seconds,
            "trials": result["trials"],
            "test_f1": result["test"]["test_f1"],
            "passed": result["test"]["test_auc"] > 0.75,
        }


PARTS = {part.__name__: part for part in (tests, trials, backbones, searches)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, help="by default, as many as a search starts")
    parser.add_argument("--architectures", type=int, default=40)
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--images", type=int, default=250)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--backbones", type=int, default=len(BACKBONES))
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--tuning-epochs", type=float, default=3)
    parser.add_argument("--weights", help="for the pretrained search, in place of random ones")
    parser.add_argument("--searches", nargs="+", default=["paper", "scratch", "pretrained"])
    parser.add_argument("--data", type=Path, help="for the searches, in place of drawn images")
    parser.add_argument("--trials", type=int, default=200, help="of the paper's search")
    parser.add_argument("--time", default="40s", help="of the other searches")
    options = parser.parse_args()

    device = choose_device(options.device)
    options.device = str(device)  # The plain loop has one card, so we do too.
    tasks.set_up(options.device, 0, cores=1)  # silences Lightning
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(json.dumps({"hardware": hardware, "torch": torch.__version__}))
    failed = []
    for part in options.parts:
        for row in PARTS[part](options):
            print(json.dumps({"part": part, **row}), flush=True)
            failed += [] if row.get("passed", True) else [part]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
