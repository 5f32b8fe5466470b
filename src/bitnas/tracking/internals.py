"""All that bitnas takes from MLflow beyond its public API: private calls, and SQL on its tables.

tests/tracking/test_internals.py checks each against the installed MLflow. Importing this module
does not import MLflow.
"""

import os
import re
import sqlite3
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from bitnas.errors import DamagedFile
from bitnas.storage import is_damaged_database

if TYPE_CHECKING:
    from starlette.applications import Starlette

PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


class Point(NamedTuple):
    """One value of a metric, in the order of `mlflow.entities.Metric`'s arguments."""

    key: str
    value: float
    timestamp: int
    step: int


@dataclass(frozen=True)
class EndedRun:
    name: str
    status: str
    start_time: int
    end_time: int
    tags: Mapping[str, str]
    params: Mapping[str, str]
    points: Sequence[Point]


def file_uri(path: PurePath) -> str:
    """With a UNC path's server in the URI's path, since MLflow and SQLite both refuse a host."""
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri())


def connect(database: Path) -> closing[sqlite3.Connection]:
    if is_damaged_database(database):
        fix = "Restore it, or move it away: running a search again then registers its model anew."
        raise DamagedFile(database, fix)
    # Not mode=ro, which could not roll back what a killed writer left. SQLite itself falls back
    # to reading where the file is write-protected.
    return closing(sqlite3.connect(f"{file_uri(database)}?mode=rw", uri=True, timeout=30))


def upgrade_schema(connection: sqlite3.Connection) -> None:
    """Create MLflow's tables, or bring older ones up to date."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import StaticPool, create_engine

    engine = create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool)
    _initialize_tables(engine)  # type: ignore[no-untyped-call]


def schema_version(connection: sqlite3.Connection) -> str | None:
    if not _has_table(connection, "alembic_version"):
        return None
    return next((row[0] for row in connection.execute("SELECT * FROM alembic_version")), None)


def read_home(connection: sqlite3.Connection) -> tuple[int, Path] | None:
    """The store's format, and the folder that its absolute paths refer to."""
    if not _has_table(connection, "bitnas_home"):
        return None
    version, folder = connection.execute("SELECT format, folder FROM bitnas_home").fetchone()
    return version, Path(os.fsdecode(folder))


def write_home(connection: sqlite3.Connection, version: int, folder: Path) -> None:
    connection.execute("CREATE TABLE IF NOT EXISTS bitnas_home (format INTEGER, folder BLOB)")
    connection.execute("DELETE FROM bitnas_home")
    connection.execute("INSERT INTO bitnas_home VALUES (?, ?)", (version, os.fsencode(folder)))


def begin_writing(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN IMMEDIATE")


def replace_path_prefix(connection: sqlite3.Connection, old: str, new: str) -> None:
    for table, column in PATH_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": old, "new": new},
        )


def model_names(connection: sqlite3.Connection) -> list[str]:
    return [row[0] for row in connection.execute("SELECT name FROM registered_models")]


def model_aliases(connection: sqlite3.Connection, name: str) -> dict[str, int]:
    query = "SELECT alias, version FROM registered_model_aliases WHERE name = ?"
    return dict(connection.execute(query, [name]))


def model_locations(connection: sqlite3.Connection, name: str) -> dict[int, str]:
    """The URI of each version's files, as it is stored."""
    query = (
        "SELECT version, coalesce(storage_location, source) FROM model_versions "
        "WHERE name = ? AND current_stage != 'Deleted_Internal'"
    )
    found = connection.execute(query, [name]).fetchall()
    return {version: _outside_runs_scheme(connection, uri) for version, uri in found}


def versions_inside_runs(connection: sqlite3.Connection) -> list[tuple[str, int, str]]:
    """The name, number and files of each version that bitnas 0.1.0 left among a run's artifacts."""
    found = connection.execute(
        "SELECT name, version, source FROM model_versions JOIN model_version_tags "
        "USING (name, version) WHERE key = 'bitnas.key' AND source LIKE 'runs:/%' "
        "AND coalesce(storage_location, source) = source"
    ).fetchall()
    return [(name, number, _outside_runs_scheme(connection, uri)) for name, number, uri in found]


def set_model_location(connection: sqlite3.Connection, name: str, number: int, uri: str) -> None:
    query = "UPDATE model_versions SET storage_location = ? WHERE name = ? AND version = ?"
    connection.execute(query, [uri, name, number])


def insert_children(
    connection: sqlite3.Connection,
    parent: str,
    children: Iterable[EndedRun],
    parent_points: Sequence[Point],
) -> bool:
    """Add runs beside `parent`, and points to its own metrics. False if it has been deleted.

    MLflow's client spends some 50 ms on a run, in three transactions of its ORM.
    """
    found = connection.execute(
        "SELECT experiment_id, artifact_location FROM runs JOIN experiments USING (experiment_id) "
        "WHERE run_uuid = ? AND runs.lifecycle_stage = 'active'",
        [parent],
    ).fetchone()
    if found is None:
        return False
    experiment, folder = found
    for run in children:
        run_id = uuid.uuid4().hex
        artifacts = f"{folder.rstrip('/')}/{run_id}/artifacts"
        connection.execute(
            "INSERT INTO runs (run_uuid, name, status, start_time, end_time, artifact_uri, "
            "experiment_id, user_id, lifecycle_stage, source_type, source_name, entry_point_name, "
            "source_version) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, 'unknown', 'active', 'UNKNOWN', '', '', '')",
            (run_id, run.name, run.status, run.start_time, run.end_time, artifacts, experiment),
        )
        tags = {**run.tags, "mlflow.runName": run.name}
        for table, pairs in (("tags", tags), ("params", run.params)):
            connection.executemany(
                f"INSERT INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)",
                [(*pair, run_id) for pair in pairs.items()],
            )
        _insert_points(connection, run_id, run.points)
    _insert_points(connection, parent, parent_points)
    return True


def artifact_repository(uri: str, store_uri: str) -> Any:
    """MLflow's untyped `ArtifactRepository` for the files at `uri`."""
    # The client's own methods cache a run's folder by its ID, which a copied store shares.
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(uri, tracking_uri=store_uri, registry_uri=store_uri)


def server_application(store_uri: str, artifact_root: str) -> tuple["Starlette", str]:
    """What `mlflow server` serves, and the HTML of its page."""
    # The application reads its settings from the environment, as it is imported.
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=store_uri,
        _MLFLOW_SERVER_REGISTRY_STORE=store_uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=artifact_root,
    )
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import create_fastapi_app

    page = Path(str(flask_app.static_folder), "index.html").read_text(encoding="utf-8")
    return create_fastapi_app(), page


def _has_table(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def _outside_runs_scheme(connection: sqlite3.Connection, uri: str) -> str:
    if uri.startswith("runs:/"):
        run_id, _, place = uri.removeprefix("runs:/").partition("/")
        query = "SELECT artifact_uri FROM runs WHERE run_uuid = ?"
        for (root,) in connection.execute(query, [run_id]):
            return f"{root}/{place}"
    return uri


def _insert_points(connection: sqlite3.Connection, run_id: str, points: Sequence[Point]) -> None:
    row = "(key, value, timestamp, step, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
    connection.executemany(
        f"INSERT OR IGNORE INTO metrics {row}", [(*point, run_id) for point in points]
    )
    latest = {point.key: point for point in sorted(points, key=lambda point: point.step)}
    connection.executemany(
        f"INSERT INTO latest_metrics {row} ON CONFLICT (key, run_uuid) DO UPDATE SET "
        "value = excluded.value, timestamp = excluded.timestamp, step = excluded.step "
        "WHERE excluded.step > step",
        [(*point, run_id) for point in latest.values()],
    )
