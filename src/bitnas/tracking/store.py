"""Where runs and models are kept: ./mlruns, or the server that MLFLOW_TRACKING_URI names."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from bitnas.errors import DISK_FULL, BitnasError, UserError
from bitnas.storage import write_whole
from bitnas.tracking import database, internals

if TYPE_CHECKING:
    from mlflow import MlflowClient


PATIENCE_SECONDS = 90.0
_STATE = Path("mlruns")
# MLflow takes these from the environment only. Its own retries last four minutes and may create
# a run twice, and it prints links to stdout.
_SERVER_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}

_log = logging.getLogger(__name__)


def state_folder() -> Path:
    """The folder of studies and caches, and by default of MLflow's runs too. It is created."""
    keep_out_of_git(_STATE)
    return state_location()


def state_location() -> Path:
    """Where `state_folder` is, for those who only read. Its parent is the project's folder."""
    return _STATE.absolute()


def keep_out_of_git(folder: Path) -> None:
    """For a folder that gets decoded images, thumbnails or weights."""
    # Whoever next writes there explains a read-only folder or a full disk.
    with suppress(OSError):
        if not (folder / ".gitignore").exists():
            write_whole(folder / ".gitignore", b"*\n")


def local_database() -> Path | None:
    """The SQLite file that holds the runs, or None if a server does."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return _STATE.resolve() / "mlflow.db"
    return database.path_of_sqlite_uri(uri) if uri.startswith("sqlite:///") else None


def sqlite_uri(file: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(file)).render_as_string()


class Store:
    """An MLflow client of our own, so that the caller's active run and URI are left alone."""

    def __init__(self, file: Path | None, patience: float) -> None:
        self.file = file
        self.remote = file is None
        self._patience = patience

    @classmethod
    def open(cls, patience: float = PATIENCE_SECONDS) -> Self:
        """`patience` is how many seconds a server may be down before a call gives up."""
        store = cls(local_database(), patience)
        if store.remote:
            for variable, value in _SERVER_DEFAULTS.items():
                os.environ.setdefault(variable, value)
        store.call(lambda: store.client)
        return store

    @cached_property
    def uri(self) -> str:
        if self.file is None:
            return os.environ["MLFLOW_TRACKING_URI"]
        return sqlite_uri(self.file)

    @property
    def address(self) -> str:
        """The store's place for messages, without any password."""
        if self.file is not None:
            return str(self.file)
        parts = urlsplit(self.uri)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        # This logger announces migrations, and prints the traceback of errors that it then raises.
        logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
        if self.file is not None:
            if self.file.parent == _STATE.resolve():
                keep_out_of_git(_STATE)
            database.prepare(self.file)
        elif self.uri.partition(":")[0] in ("databricks", "databricks-uc"):
            raise UserError(
                "MLFLOW_TRACKING_URI names Databricks, whose experiments and registry bitnas does "
                "not support. Unset it, or give the http:// address of an MLflow server."
            )
        elif urlsplit(self.uri).scheme in ("", "file"):
            raise UserError(
                f"MLFLOW_TRACKING_URI is {self.address}, and MLflow no longer keeps runs in a "
                "plain folder. Unset it, or give the http:// address of an MLflow server."
            )
        return MlflowClient(self.uri, self.uri)

    def artifacts(self, uri: str) -> Any:
        """MLflow's untyped `ArtifactRepository` for the files at `uri`."""
        return internals.artifact_repository(uri, self.uri)

    def upload(self, folder: Path, uri: str) -> None:
        """Copy what is in `folder` to the artifact store."""
        with self.reaching(uri):
            self.call(lambda: self.artifacts(uri).log_artifacts(str(folder)))

    @contextmanager
    def reaching(self, uri: str) -> Iterator[None]:
        """Artifacts may lie in a cloud's store, whose library raises errors of its own."""
        place = "://".join([urlsplit(uri).scheme, urlsplit(uri).netloc.rpartition("@")[2]])
        try:
            yield
        except BitnasError:
            raise
        except ImportError as error:
            package = "boto3" if uri.startswith("s3:") else error.name
            raise UserError(
                f"MLflow at {self.address} keeps its files in {place}, which needs {package}. "
                "Install that, or run the server with --artifacts-destination."
            ) from None
        except Exception as error:
            raise BitnasError(
                f"MLflow at {self.address} keeps its files in {place}, which cannot be used: "
                f"{error}. Check its address and your credentials for it."
            ) from error

    def call[T](self, action: Callable[[], T]) -> T:
        """Run `action`, which must be safe to repeat, until the store answers."""
        from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

        def announce(attempt: int) -> None:
            if attempt == 3:
                _log.warning(
                    "MLflow at %s does not answer. Trying for %.0f s.", self.address, self._patience
                )

        retrying = Retrying(
            retry=retry_if_exception(self._may_pass),
            stop=stop_after_delay(self._patience),
            wait=wait_exponential(multiplier=0.25, max=2),
            before_sleep=lambda state: announce(state.attempt_number),
            reraise=True,
        )
        with self._explaining_failures():
            return retrying(action)

    def _may_pass(self, error: BaseException) -> bool:
        from mlflow.exceptions import MlflowException
        from requests import ConnectionError, HTTPError, Timeout
        from requests.exceptions import ChunkedEncodingError, RetryError

        for cause in _causes(error):
            if isinstance(cause, ConnectionError | Timeout | RetryError | ChunkedEncodingError):
                return True
            if isinstance(cause, HTTPError) and cause.response is not None:
                return cause.response.status_code >= 500
            if isinstance(cause, sqlite3.OperationalError):
                return cause.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return isinstance(error, MlflowException) and error.error_code == "TEMPORARILY_UNAVAILABLE"

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
            if any(map(_is_full_disk, _causes(error))):
                problem = "could not be written: the disk is full. Free some space"
            elif self._may_pass(error):
                problem = f"did not answer for {self._patience:.0f} s. Check that it is up"
            else:
                reason = str(error).partition("\n")[0].replace(self.uri, self.address)
                raise BitnasError(f"MLflow at {self.address}: {reason}") from error
            raise BitnasError(
                f"MLflow at {self.address} {problem}, then run the same command again."
            ) from error


@contextmanager
def ignoring(error_code: str) -> Iterator[None]:
    """Like `contextlib.suppress`, for one of MLflow's error codes."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_full_disk(error: BaseException) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
    return isinstance(error, OSError) and error.errno in DISK_FULL
