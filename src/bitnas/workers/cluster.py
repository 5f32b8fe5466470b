"""The workers of a Dask cluster. They need no shared disk and no access to MLflow."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Part
from bitnas.errors import BitnasError, UserError
from bitnas.storage import digest
from bitnas.training import tasks
from bitnas.training.jobs import TrainingFailed
from bitnas.workers.interface import Workers

try:
    import distributed
except ImportError:
    raise UserError("--scheduler needs Dask: pip install '.[dask]' in bitnas's folder.") from None

T = TypeVar("T")

CONNECT_SECONDS = 10
_CENSUS_SECONDS = 0.5


class _Images(distributed.WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, name: str, images: NDArray[np.uint8]) -> None:
        self.name = name
        self.images = images

    def setup(self, worker: Any) -> None:
        tasks.hold(self.name, self.images)

    def teardown(self, worker: Any) -> None:
        tasks.release(self.name)


def _on_worker(device: str, call: Callable[[], T]) -> T:
    try:
        # Workers on one host that see the same cards spread over them by process ID.
        tasks.set_up(device, os.getpid(), cores=1)
        return call()
    except (BitnasError, TrainingFailed):
        raise
    except Exception as error:
        raise TrainingFailed(f"{type(error).__name__}: {error}") from None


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
        self._lock = threading.Lock()
        self._running: dict[Future[Any], Any] = {}
        self._workers = 0
        self._counted = -_CENSUS_SECONDS

    def share(self, part: Part) -> str:
        # A resumed search replaces the copy that a killed one left, and no other search's.
        name = f"bitnas-{digest(self._owner, str(part.path))}"
        with self._lock:
            if name not in self._shared:
                try:
                    self._client.register_plugin(_Images(name, np.asarray(part.images)))
                except ImportError as error:
                    raise UserError(
                        f"Install bitnas on the Dask scheduler and its workers: {error}"
                    ) from None
                self._shared.add(name)
        return name

    def ready(self) -> int:
        """Worker processes, not their threads: a process trains one network at a time."""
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

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        remote = self._running[future] = self._client.submit(
            _on_worker, self._device, partial(fn, *args, **kwargs), key=f"bitnas-{uuid.uuid4().hex}"
        )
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
        with suppress(InvalidStateError):  # It was abandoned.
            try:
                future.set_result(remote.result())
            except (BitnasError, TrainingFailed) as error:
                future.set_exception(error)
            except distributed.KilledWorker:
                future.set_exception(TrainingFailed("each worker that took it died"))
            except Exception as error:
                problem = f"The Dask cluster at {self._address} lost a task ({error!r})."
                future.set_exception(BitnasError(f"{problem} Run the same command again."))
