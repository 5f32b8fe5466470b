"""The functions that a worker process runs. They load torch there, not where they are sent from."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bitnas.space import Signature, Source
from bitnas.space.pretrained import Backbone
from bitnas.training.jobs import Extracted, Extraction, Job, Member, Rows, Trained

if TYPE_CHECKING:
    import torch

    from bitnas.model.familiarity import Familiarity

_SUMMARY_BATCH = 16
# More processes than this on one card add memory, not speed.
WORKERS_A_CARD = 4
# oneDNN and torch would each keep 1,024 CPU kernels, hundreds of MB. A design uses 100 at most.
_KERNELS_KEPT = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "160", "LRU_CACHE_CAPACITY": "160"}


@dataclass
class _Process:
    device: "torch.device | None" = None
    cores: int = 1
    # torch has one random generator a process, so two jobs at once would not be repeatable.
    turn: threading.Lock = field(default_factory=threading.Lock)
    images: dict[str, NDArray[np.uint8]] = field(default_factory=dict)
    resident: "dict[str, torch.Tensor]" = field(default_factory=dict)


_process = _Process()


def set_up(device: str, worker: int, cores: int) -> int | None:
    """Prepare this process. Returns how many workers its devices can use, if they set a limit."""
    os.environ.update({**_KERNELS_KEPT, **os.environ})
    import torch

    import bitnas.training.loop  # noqa: F401  The first job should not pay for this.
    from bitnas.training.hardware import choose_device

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    _process.device, _process.cores = choose_device(device, worker), cores
    if _process.device.type == "cpu":
        return None
    return WORKERS_A_CARD * (1 if ":" in device else max(1, torch.cuda.device_count()))


def hold(key: str, images: NDArray[np.uint8]) -> None:
    """Keep images in a worker that cannot read them from the coordinator's disk."""
    _process.images[key] = images


def release(key: str) -> None:
    _process.images.pop(key, None)
    _process.resident.pop(key, None)


def run_job(key: str, job: Job) -> Trained:
    """Train on the images that `key` names: those given to `hold`, or else a .npy file."""
    from bitnas.training.loop import train

    with _turn(key, job.threads) as (images, device):
        return train(job, images, device)


def run_extraction(key: str, job: Extraction) -> Extracted:
    from bitnas.training.features import extract

    with _turn(key, threads=1) as (images, device):
        return extract(job, images, device)


def load_backbones() -> None:
    """Import timm, which takes seconds, while the coordinator is still reading the images."""
    import bitnas.training.features  # noqa: F401


def published(model: str) -> Source:
    from bitnas.training import backbones

    return backbones.published(model)


def describe(model: str, source: Source, weights: str) -> Backbone:
    from bitnas.training import backbones

    return backbones.describe(model, source, weights)


@contextmanager
def _turn(key: str, threads: int) -> Iterator[tuple["torch.Tensor", "torch.device"]]:
    import torch

    from bitnas.training.hardware import make_resident

    assert _process.device is not None, "set_up comes first"
    with _process.turn:
        torch.set_num_threads(min(threads, _process.cores))
        # Weights that decay towards zero would otherwise slow a CPU down many times over.
        torch.set_flush_denormal(True)
        if key not in _process.resident:
            held = _process.images.get(key)
            images = np.load(key, mmap_mode="c") if held is None else np.require(held, None, "W")
            _process.resident[key] = make_resident(torch.from_numpy(images), _process.device)
        try:
            yield _process.resident[key], _process.device
        finally:
            # Other workers share the card, and the next design needs other sizes anyway.
            (torch.mps if _process.device.type == "mps" else torch.cuda).empty_cache()


def explain(
    member: Member, signature: Signature, images: NDArray[np.uint8], classes: NDArray[Any]
) -> NDArray[np.float32]:
    from bitnas.training.attention import heat_maps

    return heat_maps(member, signature, images, classes)


def summarise(key: str, member: Member, signature: Signature, rows: Rows) -> NDArray[np.float32]:
    import torch

    from bitnas.training.network import load_member

    with _turn(key, threads=1) as (images, _), torch.no_grad():
        network = load_member(member, signature)
        parts = torch.split(torch.tensor(rows), _SUMMARY_BATCH)
        return torch.cat([network.observe(images[part].cpu())[1] for part in parts]).numpy()


def export(
    members: list[Member],
    signature: Signature,
    scale: float,
    bias: float | tuple[float, ...],
    familiarity: "Familiarity | None",
) -> bytes:
    from bitnas.training.export import to_onnx

    return to_onnx(members, signature, scale, bias, familiarity)
