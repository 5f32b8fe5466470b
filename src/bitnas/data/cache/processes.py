"""An ordered map on all cores, for many small steps that hold the GIL."""

import signal
from collections.abc import Callable, Generator, Iterable
from itertools import batched

import cv2

from bitnas.threads import THREADS

_BATCH, _AT_ONCE = 16, 1024
_IDLE_SECONDS = 5  # Then the processes end, also if ours was killed.


def map_in_processes[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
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
    ) as parallel:
        # In rounds, so that results cannot pile up.
        for part in batched(items, _AT_ONCE):
            yield from parallel(map(delayed(work), part))


def _set_up() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    cv2.setNumThreads(1)
