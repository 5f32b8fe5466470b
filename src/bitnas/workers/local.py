"""Long-lived worker processes on this machine, each replaced if it dies or hangs."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import joblib
import psutil

from bitnas.errors import BitnasError
from bitnas.training.jobs import TrainingFailed
from bitnas.workers import process
from bitnas.workers.interface import Workers
from bitnas.workers.launcher import Launcher
from bitnas.workers.worker import Worker

MEMORY_A_WORKER = 2**30

_log = logging.getLogger(__name__)


class LocalWorkers(Workers):
    def __init__(
        self, count: int | None, device: str, *, first: int = 0, folder: str = os.curdir
    ) -> None:
        """Without a `count`, as many as the cores, the memory and any GPUs have room for.

        They work in `folder`, and take the cards in turn, starting from card `first`.
        """
        room = psutil.virtual_memory().available // MEMORY_A_WORKER
        self._cores: int = joblib.cpu_count()  # knows the limits of a container
        self._count = count or max(1, min(self._cores, room))
        self._count_is_fixed = count is not None
        self._device, self._first, self._folder = device, first, folder
        self._launcher = Launcher()
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._workers: dict[int, Worker] = {}
        self._running: dict[Future[Any], Worker] = {}
        self._failure: BitnasError | None = None
        self._closed = threading.Event()
        self.warning: str | None = None
        self._threads = [
            threading.Thread(target=self._keep, args=[i], daemon=True) for i in range(self._count)
        ]
        for thread in (*self._threads, threading.Thread(target=self._watch, daemon=True)):
            thread.start()

    def share(self, file: Path) -> str:
        return str(file.absolute())

    def ready(self) -> int:
        if self._failure:
            raise self._failure
        return sum(worker.ready and worker.sound for worker in list(self._workers.values()))

    def expected(self) -> int:
        return self._count

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put((future, partial(fn, *args, **kwargs)))
        return future

    def abandon(self, future: Future[Any]) -> None:
        if not future.cancel() and (worker := self._running.get(future)):
            worker.kill()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._failure = BitnasError("The workers were shut down.")
        self._closed.set()
        for worker in list(self._workers.values()):
            worker.kill()
            self._queue.put(None)
        self._launcher.close()
        for thread in self._threads:
            thread.join()

    def _is_wanted(self, index: int) -> bool:
        return index < self._count and not self._closed.is_set()

    def _keep(self, index: int) -> None:
        try:
            while self._is_wanted(index):
                self._run_worker(index)
        except BitnasError as error:
            self._failure = error
        except (TrainingFailed, OSError) as error:
            details = getattr(error, "__notes__", [])
            self._failure = BitnasError("\n".join([f"A worker could not start: {error}", *details]))

    def _run_worker(self, index: int) -> None:
        """Start a process, in up to three tries, and give it jobs for as long as it is sound."""
        failures: list[TrainingFailed] = []
        # The CPU needs a new process, since a failed start of CUDA cannot be undone.
        for device in (self._device, self._device, self._device.replace("auto", "cpu")):
            with closing(Worker(self._launcher)) as worker:
                self._workers[index] = worker
                try:
                    worker.wait_for_start()
                    worker.call(partial(os.chdir, self._folder))
                    useful = worker.call(
                        partial(process.set_up, device, self._first + index, self._cores)
                    )
                except TrainingFailed as failure:
                    failures.append(failure)
                    continue
                if device != self._device and not self.warning:
                    self.warning = f"Training on the CPU, since {failures[-1]}"
                    _log.warning(self.warning)
                if useful and not self._count_is_fixed:
                    self._count = min(self._count, useful)
                return self._serve(index, worker)
        raise failures[-1]

    def _serve(self, index: int, worker: Worker) -> None:
        worker.ready = True
        while worker.sound and self._is_wanted(index) and (job := self._queue.get()):
            future, call = job
            self._running[future] = worker
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(worker.call(call))
                except Exception as error:
                    future.set_exception(error)
            del self._running[future]

    def _watch(self) -> None:
        while not self._closed.wait(1):
            for worker in list(self._running.values()):
                worker.kill_if_stalled()
