"""The time for an image in ONNX Runtime: shipped models against ResNet-18 at 224 pixels.

    python -m benchmarks.inference [FOLDER ...]

Each folder holds a search named after it. The default is those that benchmarks.quality left.
"""

import argparse
import contextlib
import io
import os
import statistics
import timeit
from pathlib import Path

import numpy as np
import timm
import torch

import bitnas
from benchmarks.datasets import PROJECTS
from benchmarks.results import machine

IMAGE_SIZE = 224
BATCHES = (1, 32)
ROUNDS = 9


def resnet_graph():
    graph = io.BytesIO()
    torch.onnx.export(
        timm.create_model("resnet18", num_classes=1).eval(),
        (torch.zeros(1, 3, IMAGE_SIZE, IMAGE_SIZE),),
        graph,
        input_names=["image"],
        dynamic_axes={"image": {0: "batch"}},
        dynamo=False,
    )
    return graph.getvalue()


def milliseconds_an_image(graph, batch):
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    (source,) = session.get_inputs()
    pixels = np.random.default_rng(0).integers(0, 256, (batch, *source.shape[1:]))
    feed = {"image": pixels.astype(np.uint8 if "uint8" in source.type else np.float32)}
    calls = max(BATCHES) // batch
    rounds = timeit.repeat(lambda: session.run(None, feed), number=calls, repeat=ROUNDS)
    return 1000 * statistics.median(rounds) / (calls * batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=sorted(PROJECTS.glob("*")))
    folders = parser.parse_args().folders
    if not folders:
        parser.error("no searches to time: name their folders, or run benchmarks.quality first")
    resnet = resnet_graph()
    rival = {batch: milliseconds_an_image(resnet, batch) for batch in BATCHES}
    print(f"{machine()}\n\n| One thread | Alone | In batches of {BATCHES[1]} |\n|---|---|---|")
    print(f"| ResNet-18 | {' | '.join(f'{rival[batch]:.1f} ms' for batch in BATCHES)} |")
    for folder in folders:
        with contextlib.chdir(folder):
            graph = bitnas.load(folder.name).graph
        times = {batch: milliseconds_an_image(graph, batch) for batch in BATCHES}
        cells = (f"{times[batch]:.2f} ms, {rival[batch] / times[batch]:.1f}x" for batch in BATCHES)
        print(f"| {folder.name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
