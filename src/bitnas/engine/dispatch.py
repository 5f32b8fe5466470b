"""One search's jobs in flight."""

import math
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from bitnas.training import tasks
from bitnas.training.jobs import Job, Trained, TrainingFailed
from bitnas.workers.interface import Workers

Answer = Trained | TrainingFailed


_POLL_SECONDS = 0.2
_LEAST_TRAINING_SECONDS = 60


@dataclass
class _Flight:
    then: Callable[[Any], None]
    overdue: float


class Dispatcher:
    def __init__(self, workers: Workers, images: str, tick: Callable[[], None]) -> None:
        """`tick` is called several times a second while waiting."""
        self.workers = workers
        self._images = images
        self.tick = tick
        self._flights: dict[futures.Future[Any], _Flight] = {}

    @property
    def busy(self) -> int:
        return len(self._flights)

    @property
    def has_room(self) -> bool:
        return self.busy < self.workers.ready()

    def start(self, job: Job, then: Callable[[Answer], None]) -> None:
        # A job ends on time by itself, unless its worker is stuck or one step takes ages.
        patience = math.inf if job.seconds is None else 1.25 * job.seconds + 15
        self.call(
            tasks.run_job, job, then, patience + _LEAST_TRAINING_SECONDS * bool(job.least_epochs)
        )

    def call[T](
        self,
        task: Callable[[str, Any], T],
        job: object,
        then: Callable[[T | TrainingFailed], None],
        patience: float = math.inf,
    ) -> None:
        """Run a task on the search's images."""
        future = self.workers.submit(task, self._images, job)
        self._flights[future] = _Flight(then, time.monotonic() + patience)

    def wait(self) -> None:
        """Wait a moment, and hand each job that has ended to its `then`."""
        self.workers.ready()
        if self._flights:
            futures.wait(self._flights, _POLL_SECONDS, futures.FIRST_COMPLETED)
        else:
            time.sleep(_POLL_SECONDS / 10)
        for future, flight in list(self._flights.items()):
            if future.done():
                try:
                    answer = future.result()
                except TrainingFailed as failure:
                    answer = failure
            elif time.monotonic() > flight.overdue:
                self.workers.abandon(future)
                answer = TrainingFailed("it ran far past its time")
            else:
                continue
            del self._flights[future]
            flight.then(answer)
        self.tick()
