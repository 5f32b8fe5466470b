"""Stored files: written whole or not at all, and read with their format's version checked."""

import glob
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from bitnas.errors import BitnasError, UserError

T = TypeVar("T")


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
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def remove_drafts(folder: Path, pattern: str = "*") -> None:
    """Delete what killed writers left. Call it with a lock that keeps live ones out."""
    for draft in folder.glob(f".{pattern}.*.partial"):
        draft.unlink(missing_ok=True)


def read_versioned(
    path: Path, newest: int, parse: Callable[[dict[str, Any]], T], fix: str, key: str = "format"
) -> T:
    """Read a JSON file whose format is `newest` or older. `fix` says what to do about damage."""
    try:
        content = json.loads(path.read_bytes())
        if content[key] > newest:
            raise UserError(f"{path} was written by a newer bitnas. Upgrade bitnas to use it.")
        return parse(content)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UserError(f"{path} is missing or damaged. {fix}") from None
