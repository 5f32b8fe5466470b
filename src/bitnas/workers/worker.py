"""One worker process, as the process that gives it jobs sees it."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile
from typing import cast

import psutil

from bitnas.errors import BitnasError
from bitnas.training.jobs import Diverged, TrainingFailed
from bitnas.workers.launcher import Launcher

# A worker with a job that uses no processor time for this long is hung.
STALL_SECONDS = 15
_OUTPUT_BYTES = 10_000  # holds the stack that Python prints on a crash


class WorkerDied(TrainingFailed):
    """The process ended in the middle of the job."""


class Worker:
    def __init__(self, launcher: Launcher) -> None:
        self.ready, self.sound = False, True
        self._output = TemporaryFile(buffering=0)  # noqa: SIM115
        (stdin, calls), (answers, stdout) = os.pipe(), os.pipe()
        self._calls, self._answers = os.fdopen(calls, "wb"), os.fdopen(answers, "rb")
        try:
            launcher.start_worker(stdin, stdout, self._output.fileno())
        finally:
            os.close(stdin)
            os.close(stdout)
        self._child: psutil.Process | None = None
        self._processor_seconds, self._stalled_checks = 0.0, 0

    def wait_for_start(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._child = psutil.Process(self.call(os.getpid))

    def call[T](self, function: Callable[[], T]) -> T:
        request, self._stalled_checks = pickle.dumps(function), 0
        try:
            self._calls.write(request)
            self._calls.flush()
            answer = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            answer = WorkerDied("the worker process died; it may have run out of memory")
            if self._stalled_checks >= STALL_SECONDS:
                answer = TrainingFailed("the worker process hung")
        output = self._take_output()
        if not isinstance(answer, Exception):
            return cast(T, answer)
        # After some errors, such as CUDA's, every later job in that process would fail too.
        self.sound &= isinstance(answer, Diverged | BitnasError)
        if output:
            answer.add_note(f"The worker's last output:\n{output}")
        raise answer

    def kill_if_stalled(self) -> None:
        """Called once a second of a job. Counting calls, not time, forgives a suspended machine."""
        with suppress(psutil.Error):
            used = sum(self._child.cpu_times()[:2]) if self._child else 0
            stalled, self._processor_seconds = used == self._processor_seconds, used
            self._stalled_checks = self._stalled_checks + 1 if stalled else 0
        if self._stalled_checks >= STALL_SECONDS:
            self.kill()

    def kill(self) -> None:
        self.sound = False
        if self._child:
            with suppress(psutil.Error):
                self._child.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError):
            self._calls.close()
        with self._answers, self._output:
            self._answers.read()  # Returns once the process is gone, and its memory free.

    def _take_output(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        output = self._output.read()
        self._output.truncate(self._output.seek(0))
        return output.decode(errors="replace").strip()
