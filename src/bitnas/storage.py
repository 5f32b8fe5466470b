"""Stored files: written whole or not at all, and read with their format's version checked."""

import glob
import hashlib
import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from bitnas.errors import BitnasError, DamagedFile, UserError

_SMALLEST_SQLITE_PAGE = 512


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
    from filelock import FileLock  # A registered model runs without it.

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            remove_drafts(path.parent, glob.escape(path.name))
            yield
    except OSError as error:
        raise BitnasError(f"{path} cannot be written: {error.strerror or error}.") from None


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        _remove(draft)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An open file that becomes `path` only once it is whole."""
    with drafting(path) as draft, draft.open("wb") as file:
        yield file


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def remove_drafts(folder: Path, pattern: str = "*") -> None:
    """Delete what killed writers left. Call it with a lock that keeps live ones out."""
    for draft in folder.glob(f".{pattern}.*.partial"):
        _remove(draft)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    draft.unlink(missing_ok=True)


def is_damaged_database(path: Path) -> bool:
    """Whether an SQLite file is cut short, or is not one. It does not read the whole file."""
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=120)) as connection:
            connection.execute("PRAGMA schema_version")  # rolls back what a killed writer left
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    # SQLite notices missing pages, but reads the rest of a torn one as zeros.
    return path.stat().st_size % _SMALLEST_SQLITE_PAGE > 0


def read_versioned[T](
    path: Path, newest: int, parse: Callable[[dict[str, Any]], T], fix: str, key: str = "format"
) -> T:
    """Read a JSON file whose format is `newest` or older. `fix` says what to do about damage."""
    try:
        return parse_versioned(path.read_bytes(), str(path), newest, parse, fix, key)
    except FileNotFoundError:
        raise DamagedFile(path, fix) from None


def parse_versioned[T](
    text: bytes,
    title: str,
    newest: int,
    parse: Callable[[dict[str, Any]], T],
    fix: str,
    key: str = "format",
) -> T:
    """`read_versioned`, for a file that has been fetched from elsewhere."""
    try:
        content = json.loads(text)
        if content[key] > newest:
            raise UserError(f"{title} was written by a newer bitnas. Upgrade bitnas to use it.")
        return parse(content)
    except (ValueError, KeyError, TypeError):
        raise DamagedFile(title, fix) from None
