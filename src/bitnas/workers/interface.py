"""Where trainings run: the interface that local processes and a Dask cluster share."""

from abc import ABC, abstractmethod
from concurrent.futures import Executor, Future
from typing import Any, Literal

from bitnas.data.dataset import Part


class Workers(Executor, ABC):
    """An executor of `bitnas.training.tasks`, one task a worker at a time.

    A task whose worker dies ends in an exception; the other tasks do not notice.
    """

    @abstractmethod
    def share(self, part: Part) -> str:
        """Make the images readable on every worker, and return the key for `run_job`."""

    @abstractmethod
    def ready(self) -> int:
        """How many workers can take tasks now. Raises `BitnasError` if none ever will."""

    @abstractmethod
    def expected(self) -> int:
        """How many workers to plan for, counting those that are still starting."""

    @abstractmethod
    def abandon(self, future: Future[Any]) -> None:
        """Stop a task, running or not, whose result is no longer wanted."""

    def __exit__(self, *_: object) -> Literal[False]:
        self.shutdown(wait=False, cancel_futures=True)
        return False
