"""A frozen network's features, by the quickest means that this worker has."""

import time
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitnas.model.runtime import open_session
from bitnas.space import Design, Signature
from bitnas.training.export import trace
from bitnas.training.hardware import has_native_bfloat16
from bitnas.training.jobs import Extracted, Extraction, Rows
from bitnas.training.network import build
from bitnas.training.pretrained import PretrainedNetwork

Extractor = Callable[[Tensor, Rows], NDArray[np.float32]]


def extract(job: Extraction, images: Tensor, device: torch.device) -> Extracted:
    extractor = _extractor(job.design, job.signature, job.base, device)
    started, most = time.monotonic(), np.finfo(np.float16).max
    features = extractor(images, job.rows).clip(-most, most).astype(np.float16)
    return Extracted(features, time.monotonic() - started)


@lru_cache(maxsize=1)
def _extractor(design: Design, signature: Signature, base: str, device: torch.device) -> Extractor:
    network = build(design, signature, base).eval()
    assert isinstance(network, PretrainedNetwork)
    if device.type != "cpu" or (has_native_bfloat16(device) and not network.design.integers):
        network.move_to(device)
        return network.extract
    # Only ONNX Runtime has the integer products, and in float32 it is twice as quick on a CNN.
    session = open_session(trace(network.features, [network], signature, ["features"]))

    def run(images: Tensor, rows: Rows) -> NDArray[np.float32]:
        each = (images[row : row + 1].numpy() for row in rows)
        return np.concatenate([session.run(None, {"image": image})[0] for image in each])

    return run
