"""Long-lived worker processes on this machine, each replaced if it dies or hangs."""

import os
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import joblib
import psutil

from bitnas.data.dataset import Part
from bitnas.errors import BitnasError
from bitnas.training import tasks
from bitnas.training.jobs import Diverged, TrainingFailed
from bitnas.workers.interface import Workers
from bitnas.workers.launcher import Launcher

T = TypeVar("T")

# A worker with a task that uses no processor time for this long is hung.
STALL_SECONDS = 15
MEMORY_A_WORKER = 2**30
START_ATTEMPTS = 3


class _Process:
    def __init__(self, launcher: Launcher) -> None:
        (their_calls, calls), (answers, their_answers) = os.pipe(), os.pipe()
        self._calls, self._answers = os.fdopen(calls, "wb"), os.fdopen(answers, "rb")
        try:
            launcher.start_worker(their_calls, their_answers)
        finally:
            os.close(their_calls)
            os.close(their_answers)
        self._child: psutil.Process | None = None
        self.task: Future[Any] | None = None
        self.sound = True
        self._cause = "the worker process died; it may have run out of memory"
        self._processor_seconds = 0.0
        self._stalled_checks = 0

    def wait_for_start(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._child = psutil.Process(self.call(os.getpid))

    def call(self, function: Callable[[], T]) -> T:
        try:
            pickle.dump(function, self._calls)
            self._calls.flush()
            answer: T = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.sound = False
            raise TrainingFailed(self._cause) from None
        if isinstance(answer, Exception):
            # After some errors, such as CUDA's, every later task in that process fails too.
            self.sound = isinstance(answer, Diverged | BitnasError)
            raise answer
        return answer

    def kill_if_stalled(self) -> None:
        """Called once a second. Counting calls, not time, forgives a suspended machine."""
        if self._child is None:
            return
        with suppress(psutil.Error):
            used = sum(self._child.cpu_times()[:2])
            stalled = self.task is not None and used == self._processor_seconds
            self._stalled_checks = self._stalled_checks + 1 if stalled else 0
            self._processor_seconds = used
        if self._stalled_checks >= STALL_SECONDS:
            self._cause = "the worker process hung"
            self.kill()

    def kill(self) -> None:
        if self._child is not None:
            with suppress(psutil.Error):
                self._child.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError):
            self._calls.close()
        with self._answers:
            self._answers.read()  # Returns once the process is gone, and its memory free.


class LocalWorkers(Workers):
    def __init__(self, count: int | None, device: str) -> None:
        """Without a `count`, as many as the cores, the memory and any GPUs have room for."""
        room = psutil.virtual_memory().available // MEMORY_A_WORKER
        self._cores: int = joblib.cpu_count()  # knows the limits of a container
        self._count = count or max(1, min(self._cores, room))
        self._count_is_fixed = count is not None
        self._device = device
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._processes: dict[int, _Process] = {}
        self._launcher = Launcher()
        self._ready: set[int] = set()
        self._failure: BitnasError | None = None
        self._closed = threading.Event()
        self._keepers = [
            threading.Thread(target=self._keep_worker, args=[index], daemon=True)
            for index in range(self._count)
        ]
        for thread in (*self._keepers, threading.Thread(target=self._watch, daemon=True)):
            thread.start()

    def share(self, part: Part) -> str:
        return str(part.path)

    def ready(self) -> int:
        if self._failure:
            raise self._failure
        return len(self._ready)

    def expected(self) -> int:
        return self._count

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put((future, partial(fn, *args, **kwargs)))
        return future

    def abandon(self, future: Future[Any]) -> None:
        if not future.cancel():
            for process in list(self._processes.values()):
                if process.task is future:
                    process.kill()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._failure = BitnasError("The workers were shut down.")
        self._closed.set()
        for process in list(self._processes.values()):
            process.kill()
        self._launcher.close()
        for _ in self._keepers:
            self._queue.put(None)
        for keeper in self._keepers:
            keeper.join()

    def _keep_worker(self, index: int) -> None:
        failed_starts = 0
        while not self._closed.is_set() and index < self._count:
            try:
                process = self._processes[index] = _Process(self._launcher)
            except OSError as error:
                self._failure = BitnasError(f"A worker could not start: {error}")
                return
            try:
                if not self._closed.is_set():
                    self._start(index, process)
                    failed_starts = 0
                    self._serve(index, process)
            except (TrainingFailed, BitnasError) as error:
                failed_starts += 1
                if process.sound or failed_starts == START_ATTEMPTS:
                    problem = BitnasError(f"A worker could not start: {error}")
                    self._failure = error if isinstance(error, BitnasError) else problem
                    return
            finally:
                self._ready.discard(index)
                process.close()

    def _start(self, index: int, process: _Process) -> None:
        process.wait_for_start()
        useful = process.call(partial(tasks.set_up, self._device, index, self._cores))
        if useful and not self._count_is_fixed:
            self._count = min(self._count, useful)

    def _serve(self, index: int, process: _Process) -> None:
        while process.sound and index < self._count and not self._closed.is_set():
            self._ready.add(index)
            if (item := self._queue.get()) is None:
                return
            future, call = item
            if future.set_running_or_notify_cancel():
                process.task = future
                try:
                    future.set_result(process.call(call))
                except (TrainingFailed, BitnasError) as error:
                    if not process.sound:
                        self._ready.discard(index)
                    future.set_exception(error)
                process.task = None

    def _watch(self) -> None:
        while not self._closed.wait(1):
            for process in list(self._processes.values()):
                process.kill_if_stalled()
