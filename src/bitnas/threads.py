"""An ordered map on all cores, for work that releases the GIL as Pillow and ONNX Runtime do."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from operator import length_hint

THREADS = min(os.cpu_count() or 1, 8)  # Each may hold a full-size image.
_CHUNK = 8


def map_in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Reads only a few chunks ahead, so memory stays flat. Once closed, it starts no more work."""
    stopped = threading.Event()

    def run(chunk: list[Item]) -> list[Result]:
        return [work(item) for item in chunk if not stopped.is_set()]

    # Chunks save overhead on many small images, but would leave a core idle on a few large ones.
    size = min(1 + length_hint(items, sys.maxsize) // (32 * THREADS), _CHUNK)
    remaining = iter(items)
    pending: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        try:
            while chunk := list(islice(remaining, size)):
                pending.append(pool.submit(run, chunk))
                if len(pending) > 4 * THREADS:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            stopped.set()
