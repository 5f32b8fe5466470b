"""One image: a shipped model against its networks in eager PyTorch float32, and `bitnas predict`.

    python -m benchmarks.speed.latency [FOLDER ...]

Each folder holds a search named after it. The default is those that benchmarks.quality left.
"""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import bitnas
from benchmarks.datasets import PROJECTS
from benchmarks.results import machine, print_table
from bitnas.engine.ensemble import stored_members
from bitnas.model.card import WEIGHTS_FILE
from bitnas.model.runtime import open_session
from bitnas.space import Signature
from bitnas.tracking.loading import version_file
from bitnas.training.network import build
from tests.support import BITNAS

ROUNDS = 5


def seconds(call):
    call()
    return statistics.median(timeit.repeat(call, number=1, repeat=ROUNDS))


def eager_networks(name, signature):
    """With random weights, which are as quick as trained ones."""
    for member in stored_members(version_file(name, WEIGHTS_FILE), name):
        design = member.design
        if design.source:
            design = replace(design, backbone=replace(design.backbone, integers=False))
        network = build(design, signature).eval()
        network.to(memory_format=torch.channels_last)
        yield network


@torch.inference_mode()
def row(name):
    model = bitnas.load(name)
    rule, session = model.card.preprocessing, open_session(model.graph)
    shape = 1, rule.height, rule.width, rule.channels
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    networks = list(eager_networks(name, Signature.of(shape, model.card.task.outputs)))
    eager = seconds(lambda: [each.predict(torch.from_numpy(image)) for each in networks])
    shipped = seconds(lambda: session.run(None, {"image": image}))
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(image.squeeze()).save(file := Path(folder, "image.jpg"))
        command = [*BITNAS, "predict", name, file]
        whole = seconds(lambda: subprocess.run(command, capture_output=True, check=True))
    return [
        name,
        f"{len(model.graph) / 1e6:.0f} MB",
        *(f"{1000 * each:.3g} ms" for each in (eager, shipped)),
        f"{eager / shipped:.1f}x",
        f"{whole:.2f} s",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=sorted(PROJECTS.glob("*")))
    folders = parser.parse_args().folders
    if not folders:
        parser.error("no searches to time: name their folders, or run benchmarks.quality first")
    torch.set_num_threads(1)
    rows = []
    for folder in folders:
        with contextlib.chdir(folder):
            rows.append(row(folder.name))
    print(machine())
    print_table(["Model", "File", "Eager PyTorch", "Shipped", "Ratio", "`bitnas predict`"], rows)


if __name__ == "__main__":
    main()
