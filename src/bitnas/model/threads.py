"""An ordered map on all cores, for work that releases the GIL as Pillow and ONNX Runtime do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Unlike `Executor.map`, this reads only a few items ahead, so memory stays flat."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(CORES) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * CORES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
