"""Writing that survives a kill, a second process and a full disk."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from bitnas.errors import BitnasError

# Raise this whenever decoding, fingerprints or the duplicate search change their results.
CACHE_VERSION = 1


def digest(*parts: bytes | str) -> str:
    """32 hex digits that identify the parts."""
    total = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8))
        total.update(data)
    return total.hexdigest()[:32]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only process that works on `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            yield
    except OSError as error:
        raise BitnasError(f"{path} cannot be written: {error.strerror or error}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that becomes `path` only once it is whole. Call with `path` locked."""
    partial = path.with_name(f".{path.name}.partial")  # The next try overwrites a killed one's.
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Cache:
    """Bytes by key, for use in one thread. A key names the content that its value comes from."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._connection = connection
        self.folder = folder

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, data FROM entries WHERE key IN (SELECT value FROM json_each(?))"
        return dict(self._connection.execute(query, [json.dumps(list(keys))]))

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._connection:
            query = "INSERT OR IGNORE INTO entries VALUES (?, ?)"
            self._connection.executemany(query, entries.items())


@contextmanager
def open_cache(state: Path) -> Iterator[Cache]:
    folder = state.absolute() / "datasets" / f"v{CACHE_VERSION}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / "images.db", timeout=120)) as connection:
            connection.execute("PRAGMA cache_size = -65536")  # KiB, enough to hold the index
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, data)")
            yield Cache(connection, folder)
    except (sqlite3.Error, OSError) as error:
        raise BitnasError(
            f"The image cache {folder} cannot be used ({error}). Check that the disk has room "
            "and can be written to. It is safe to delete that folder."
        ) from None
