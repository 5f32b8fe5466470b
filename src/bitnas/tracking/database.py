"""The local store: MLflow's SQLite file, with the artifacts beside it.

MLflow stores absolute paths. The file therefore remembers which folder they refer to, and they
are rewritten when it turns up in another. Importing this module does not import MLflow.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote

from bitnas.errors import UserError
from bitnas.storage import write_whole

FORMAT_VERSION = 1
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def connect(database: Path) -> closing[sqlite3.Connection]:
    # Not mode=ro, which could not roll back what a killed writer left. SQLite itself falls back
    # to reading where the file is write-protected.
    return closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True, timeout=30))


def prepare(database: Path) -> None:
    """Create the database if it is missing, and point its paths at the folder it is in now."""
    if not _has_tables(database):
        from filelock import FileLock

        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock"):
            if not _has_tables(database):
                write_whole(database, _blank_database())
    with connect(database) as connection:
        if _home(connection) != database.parent:
            _settle(connection, database.parent)


def current_location(connection: sqlite3.Connection, folder: Path, stored: str) -> str:
    """Where a stored path or URI points now that the database is in `folder`. Writes nothing."""
    for prefix in _spellings(_home(connection) or folder):
        if stored.startswith(prefix):
            return f"{folder.as_uri()}/{stored.removeprefix(prefix)}"
    return stored


def path_of_sqlite_uri(uri: str) -> Path:
    return Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).resolve()


def _has_tables(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def _blank_database() -> bytes:
    """MLflow's empty tables. Its migrations take over a second, so they run once a machine."""
    from mlflow import __version__
    from platformdirs import user_cache_path

    cached = user_cache_path("bitnas") / f"blank-mlflow-{__version__}.db"
    with suppress(OSError):
        return cached.read_bytes()

    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import StaticPool, create_engine

    with closing(sqlite3.connect(":memory:")) as memory:
        engine = create_engine("sqlite://", creator=lambda: memory, poolclass=StaticPool)
        _initialize_tables(engine)  # type: ignore[no-untyped-call]
        content = memory.serialize()
    with suppress(OSError):
        write_whole(cached, content)
    return content


def _home(connection: sqlite3.Connection) -> Path | None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'bitnas_home'").fetchone():
        return None
    version, folder = connection.execute("SELECT format, folder FROM bitnas_home").fetchone()
    if version > FORMAT_VERSION:
        raise UserError("This MLflow store was written by a newer bitnas. Upgrade bitnas.")
    return Path(os.fsdecode(folder))


def _settle(connection: sqlite3.Connection, folder: Path) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        old = _home(connection)  # Read again: another process may have got here first.
        if old == folder:
            return
        for table, column in _PATH_COLUMNS:
            for prefix in _spellings(old) if old else ():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": prefix, "new": f"{folder.as_uri()}/"},
                )
        connection.execute("CREATE TABLE IF NOT EXISTS bitnas_home (format INTEGER, folder BLOB)")
        connection.execute("DELETE FROM bitnas_home")
        connection.execute(
            "INSERT INTO bitnas_home VALUES (?, ?)", (FORMAT_VERSION, os.fsencode(folder))
        )


def _spellings(folder: Path) -> tuple[str, str]:
    """bitnas stores file URIs; MLflow's own tools store plain paths."""
    return f"{folder.as_uri()}/", f"{folder}/"
