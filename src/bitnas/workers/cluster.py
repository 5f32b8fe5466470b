"""The workers of a Dask cluster. They need no shared disk and no access to MLflow."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from bitnas.errors import BitnasError, UserError
from bitnas.storage import digest
from bitnas.training.jobs import TrainingFailed
from bitnas.workers.interface import Workers
from bitnas.workers.worker import WorkerDied

try:
    import distributed

    from bitnas.workers import dask_worker
except ImportError:
    raise UserError("--scheduler needs Dask: pip install '.[dask]' in bitnas's folder.") from None


CONNECT_SECONDS = 10
_CENSUS_SECONDS = 0.5

_log = logging.getLogger(__name__)


class ClusterWorkers(Workers):
    def __init__(self, address: str, device: str, owner: str) -> None:
        """`owner` is the same for a search each time it resumes, and differs between searches."""
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client: Any = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False, name="bitnas"
            )
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"--scheduler {address}: no Dask scheduler answers. {error}") from None
        self._address = address
        self._device = device
        self._owner = owner
        self._shared: set[str] = set()
        self._warnings: set[str] = set()
        self._lock = threading.Lock()
        self._running: dict[Future[Any], Any] = {}
        self._workers = 0
        self._counted = -_CENSUS_SECONDS

    def share(self, file: Path) -> str:
        # A resumed search replaces the copy that a killed one left, and no other search's.
        name = f"bitnas-{digest(self._owner, str(file.absolute()))}{file.suffix}"
        with self._lock:
            if name not in self._shared:
                try:
                    self._client.register_plugin(dask_worker.SharedFile(name, file.read_bytes()))
                except ImportError as error:
                    raise UserError(
                        f"Install bitnas on the Dask scheduler and its workers: {error}"
                    ) from None
                self._shared.add(name)
        return name

    def ready(self) -> int:
        """Worker processes, not their threads: a process runs one job at a time."""
        if time.monotonic() - self._counted > _CENSUS_SECONDS:
            try:
                self._workers = len(self._client.nthreads())
            except (OSError, RuntimeError, AttributeError, TypeError):
                raise BitnasError(
                    f"The Dask scheduler at {self._address} is gone. "
                    "Start it, then run the same command again."
                ) from None
            self._counted = time.monotonic()
        return self._workers

    def expected(self) -> int:
        return max(1, self.ready())

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        call, key = partial(fn, *args, **kwargs), f"bitnas-{uuid.uuid4().hex}"
        remote = self._client.submit(dask_worker.run, self._device, call, key=key, retries=2)
        self._running[future] = remote
        remote.add_done_callback(partial(self._settle, future))
        return future

    def abandon(self, future: Future[Any]) -> None:
        future.cancel()
        if remote := self._running.get(future):
            remote.cancel()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        def leave() -> None:
            with suppress(Exception):  # The scheduler may be the reason for leaving.
                for name in self._shared:
                    self._client.unregister_worker_plugin(name)
                self._client.close()

        leaving = threading.Thread(target=leave, daemon=True)
        leaving.start()
        leaving.join(2)

    def _settle(self, future: Future[Any], remote: Any) -> None:
        del self._running[future]
        warning = None
        try:
            answer, warning = remote.result()
        except WorkerDied as error:
            answer = error
        except distributed.KilledWorker:
            answer = TrainingFailed("each worker that took it died")
        except Exception as error:
            problem = f"The Dask cluster at {self._address} lost a task ({error!r})."
            answer = BitnasError(f"{problem} Run the same command again.")
        if warning and warning not in self._warnings:
            self._warnings.add(warning)
            _log.warning("On a Dask worker: %s", warning)
        with suppress(InvalidStateError):  # It was abandoned.
            (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)
