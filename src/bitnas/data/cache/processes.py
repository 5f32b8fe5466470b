"""An ordered map on all cores, for many small steps that hold the GIL."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from itertools import batched

import cv2
import psutil

from bitnas.threads import THREADS

_BATCH = 16
_IDLE_SECONDS = 5


def map_in_processes[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int
) -> Generator[Result, None, None]:
    """`work` and the items are sent to other processes, which take half a second to start."""
    from joblib import Parallel, delayed

    with Parallel(
        THREADS,
        "loky",
        "generator",
        batch_size=_BATCH,
        max_nbytes=None,
        idle_worker_timeout=_IDLE_SECONDS,
        initializer=_set_up,
        initargs=(os.getpid(),),
    ) as parallel:
        # In rounds, so that results cannot pile up.
        for part in batched(items, at_once):
            yield from parallel(map(delayed(work), part))


def _set_up(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    cv2.setNumThreads(1)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: int) -> None:
    """If it is killed, this process would wait for ever to hand over its results."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
