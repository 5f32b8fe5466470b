"""Runs Pillow and hashing, which release the GIL, on all cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # Each holds a full-size image.
_CHUNK = 8


def map_in_threads(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    """Results in order, a few chunks ahead. Once closed, no thread starts another item."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    stopped = threading.Event()

    def run(chunk: Sequence[Item]) -> list[Result]:
        return [work(item) for item in chunk if not stopped.is_set()]

    pending: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for start in range(0, len(items), _CHUNK):
                pending.append(pool.submit(run, items[start : start + _CHUNK]))
                if len(pending) > 4 * threads:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            stopped.set()
