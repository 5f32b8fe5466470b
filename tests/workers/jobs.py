"""Jobs for the tests to send. A worker imports this module, so it is kept light."""

import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np

from bitnas.training.jobs import Diverged
from bitnas.workers.process import set_up


def fail(error=None):
    print("on stdout")
    print("noise " * 5000 + "on stderr", file=sys.stderr)
    raise error or RuntimeError("CUDA error: an illegal memory access")


def diverge():
    fail(Diverged("the loss diverged"))


def crash():
    ctypes.string_at(0)


def spin(announcement):
    Path(announcement).write_text(f"{os.getpid()}\n")
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        time.sleep(0.001)


def die_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return "second try"


def total(key):
    return int(np.load(key, mmap_mode="c").sum())


def stdin_is_the_null_device():
    return os.path.samestat(os.fstat(0), os.stat(os.devnull))  # noqa: PTH116


def set_up_with_a_broken_card(*arguments):
    """torch counts a card, as it does with a driver that is too old, and cannot compute on it."""
    import torch

    def cards():
        return int(os.environ.get("CUDA_VISIBLE_DEVICES") != "-1")

    def start_cuda():
        raise RuntimeError("The NVIDIA driver on your system is too old.\nA second line.")

    torch.cuda.device_count, torch.cuda._lazy_init = cards, start_cuda
    torch.cuda.is_available = lambda: bool(cards())
    return set_up(*arguments)


def set_up_badly(*_):
    import a_missing_library  # noqa: F401


def note_the_index(device, index, cores):
    os.environ["INDEX"] = str(index)
