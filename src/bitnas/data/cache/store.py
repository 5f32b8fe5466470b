"""The cache on disk, which survives a kill, a second process and a full disk."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from bitnas.errors import BitnasError
from bitnas.storage import is_damaged_database

# Raise this whenever decoding, fingerprints or the duplicate search change their results.
CACHE_VERSION = 1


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
        database = folder / "images.db"
        if is_damaged_database(database):
            database.unlink(missing_ok=True)
        with closing(sqlite3.connect(database, timeout=120)) as connection:
            connection.execute("PRAGMA cache_size = -65536")  # KiB, enough to hold the index
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, data)")
            yield Cache(connection, folder)
    except (sqlite3.Error, OSError) as error:
        raise BitnasError(
            f"The image cache {folder} cannot be used ({error}). Check that the disk has room "
            "and can be written to. It is safe to delete that folder."
        ) from None
