"""The local store: MLflow's SQLite file, with the artifacts beside it.

MLflow stores absolute paths. The file therefore remembers which folder they refer to, and they
are rewritten when it turns up in another. Importing this module does not import MLflow.
"""

import logging
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bitnas.errors import UserError
from bitnas.storage import write_whole
from bitnas.tracking import internals
from bitnas.tracking.internals import file_uri

FORMAT_VERSION = 1

_log = logging.getLogger(__name__)


def prepare(database: Path) -> None:
    """Create or migrate the database, and point its paths at the folder it is in now."""
    from filelock import FileLock

    with _in_memory(blank := _blank_database()) as connection:
        schema = internals.schema_version(connection)
    if _stored_schema(database) != schema:
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock"):
            if not _has_tables(database):
                write_whole(database, blank)
            elif (stored := _stored_schema(database)) != schema:
                _migrate(database, stored)
    with internals.connect(database) as connection:
        if _home(connection) != database.parent:
            _settle(connection, database.parent)
        _copy_versions_out_of_runs(connection)


def current_location(connection: sqlite3.Connection, folder: Path, stored: str) -> str:
    """Where a stored path or URI points now that the database is in `folder`. Writes nothing."""
    for prefix in _spellings(_home(connection) or folder):
        if stored.startswith(prefix):
            return f"{file_uri(folder)}/{stored.removeprefix(prefix)}"
    return stored


def path_of_sqlite_uri(uri: str) -> Path:
    return Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).resolve()


def path_of_file_uri(uri: str) -> Path:
    _, host, path, *_ = urlsplit(uri)
    place = f"//{host}{path}" if host not in ("", "localhost") else path  # A UNC path has a host.
    return Path(re.sub(r"^/(?=[A-Za-z]:/)", "", unquote(place, errors="surrogateescape")))


def _has_tables(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def _stored_schema(database: Path) -> str | None:
    if not _has_tables(database):
        return None
    with internals.connect(database) as connection:
        return internals.schema_version(connection)


def _in_memory(content: bytes = b"") -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(":memory:")
    if content:
        connection.deserialize(content)
    return closing(connection)


def _blank_database() -> bytes:
    """MLflow's empty tables. Its migrations take over a second, so they run once a machine."""
    from mlflow import __version__
    from platformdirs import user_cache_path

    cached = user_cache_path("bitnas") / f"blank-mlflow-{__version__}.db"
    with suppress(OSError, sqlite3.DatabaseError):
        content = cached.read_bytes()
        with _in_memory(content) as connection:
            if internals.schema_version(connection):
                return content
    with _in_memory() as connection:
        internals.upgrade_schema(connection)
        content = connection.serialize()
    with suppress(OSError):
        write_whole(cached, content)
    return content


def _migrate(database: Path, schema: str | None) -> None:
    """MLflow's migrations are not atomic, so they run on a copy, which then replaces the file."""
    from alembic.util import CommandError
    from mlflow import __version__

    backup = database.with_name(f"{database.name}.{schema or 'old'}.backup")
    with internals.connect(database) as stored, _in_memory() as copy:
        stored.backup(copy)
        original = copy.serialize()
        try:
            internals.upgrade_schema(copy)
        except CommandError:
            raise UserError(
                f"{database} was written by a newer MLflow than this one, {__version__}. "
                "Run `pip install --upgrade mlflow`."
            ) from None
        write_whole(backup, original)
        copy.backup(stored)
    _log.warning("Migrated %s to MLflow %s. The old one is %s.", database, __version__, backup.name)


def _copy_versions_out_of_runs(connection: sqlite3.Connection) -> None:
    """`mlflow gc` deletes all that is in a deleted run's folder."""
    for name, number, uri in internals.versions_inside_runs(connection):
        if uri.startswith("file:") and (old := path_of_file_uri(uri)).is_dir():
            new = old.parents[2] / "models" / f"{old.parents[1].name}-{old.name}"
            # Where it cannot be written, the version stays where it was.
            with suppress(OSError, sqlite3.OperationalError), connection:
                internals.begin_writing(connection)
                if (name, number, uri) in internals.versions_inside_runs(connection):
                    shutil.copytree(old, new, dirs_exist_ok=True)
                    internals.set_model_location(connection, name, number, file_uri(new))


def _home(connection: sqlite3.Connection) -> Path | None:
    version, folder = internals.read_home(connection) or (FORMAT_VERSION, None)
    if version > FORMAT_VERSION:
        raise UserError("This MLflow store was written by a newer bitnas. Upgrade bitnas.")
    return folder


def _settle(connection: sqlite3.Connection, folder: Path) -> None:
    with connection:
        internals.begin_writing(connection)
        old = _home(connection)  # Read again: another process may have got here first.
        if old == folder:
            return
        for prefix in _spellings(old) if old else ():
            internals.replace_path_prefix(connection, prefix, f"{file_uri(folder)}/")
        internals.write_home(connection, FORMAT_VERSION, folder)


def _spellings(folder: Path) -> tuple[str, str]:
    """bitnas stores file URIs; MLflow's own tools store plain paths."""
    return f"{file_uri(folder)}/", f"{folder}/"
