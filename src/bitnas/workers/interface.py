"""Where jobs run: the interface that local processes and a Dask cluster share."""

from abc import ABC, abstractmethod
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any, Literal


class Workers(Executor, ABC):
    """An executor that runs one job a worker at a time.

    A job that raises, or whose worker dies or hangs, ends in `TrainingFailed`, and the other jobs
    do not notice. The error's notes hold the worker's traceback and the end of its output.
    """

    @abstractmethod
    def share(self, file: Path) -> str:
        """Make a file readable on every worker, and return the path that it has there.

        It may be called at any time, and again for the same file, which must not have changed.
        """

    @abstractmethod
    def ready(self) -> int:
        """How many workers can take jobs now. Raises `BitnasError` if none ever will."""

    @abstractmethod
    def expected(self) -> int:
        """How many workers to plan for, counting those that are still starting."""

    @abstractmethod
    def abandon(self, future: Future[Any]) -> None:
        """Stop a job, running or not, whose result is no longer wanted."""

    def __exit__(self, *_: object) -> Literal[False]:
        self.shutdown(wait=False, cancel_futures=True)
        return False
