"""What runs inside a Dask worker.

Dask cannot stop a running task, or replace a process whose CUDA context has failed. So a task only
hands its job to a local worker, which can be killed, and waits.
"""

import itertools
import os
import socket
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import Any

import distributed
from filelock import BaseFileLock, FileLock, Timeout

from bitnas.errors import BitnasError
from bitnas.storage import digest
from bitnas.workers.local import LocalWorkers
from bitnas.workers.worker import WorkerDied

_POLL_SECONDS = 0.1

_pools: dict[tuple[str, str], LocalWorkers] = {}  # by the Dask worker's folder, and the device
_places: list[BaseFileLock] = []
_lock = threading.Lock()


class SharedFile(distributed.WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self._content = name, content

    def setup(self, worker: Any) -> None:
        Path(worker.local_directory, self.name).write_bytes(self._content)
        self._content = b""

    def teardown(self, worker: Any) -> None:
        for pool in list(_pools.values()):
            pool.submit(os._exit, 0)  # Its successor holds no copy, on a GPU or anywhere else.
        Path(worker.local_directory, self.name).unlink()


def run(device: str, call: Callable[[], Any]) -> tuple[Any, str | None]:
    """The job's result or error, and any warning. Raises only what is worth another try."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    folder = worker.local_directory
    with _lock:
        if (folder, device) not in _pools:
            first = take_place(Path(folder).parent)
            _pools[folder, device] = LocalWorkers(1, device, first=first, folder=folder)
        pool = _pools[folder, device]
    job = pool.submit(call)
    while not futures.wait([job], _POLL_SECONDS).done:
        if task.state == "cancelled":
            pool.abandon(job)
            raise distributed.Reschedule  # Dask drops it, unless it is wanted again.
        try:
            pool.ready()
        except BitnasError as error:
            _pools.pop((folder, device), None)
            pool.shutdown()
            return error, None
    if isinstance(job.exception(), WorkerDied):
        job.result()
    return job.exception() or job.result(), pool.warning


def take_place(scratch: Path) -> int:
    """The lowest number that no other living process with these same cards has taken."""
    cards = digest(socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
    for place in itertools.count():
        lock = FileLock(scratch / f"bitnas-{cards}-{place}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            _places.append(lock)
            break
    return place
