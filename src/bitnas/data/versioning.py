"""The hash under which DVC stores a file or folder, which ties a run to its exact data."""

import hashlib
import json
import os
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

_NEVER_VERSIONED = {".git", ".hg", ".dvc"}


def dvc_hash(path: Path) -> str:
    """What `dvc add` records as `md5` for this path, in a DVC project or outside one.

    Computed here because every search needs it, and importing DVC takes a second.
    """
    if not path.is_dir():
        return _md5(path)
    folder = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links could leave the project)
    listing = [
        {"md5": _md5(file), "relpath": file.relative_to(folder).as_posix()}
        for file in _versioned_files(folder)
    ]
    text = json.dumps(sorted(listing, key=itemgetter("relpath")))
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest() + ".dir"


def dvc_root(path: Path) -> Path | None:
    """The DVC project that holds this absolute path, if any."""
    return next((folder for folder in (path, *path.parents) if (folder / ".dvc").is_dir()), None)


def _md5(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _versioned_files(folder: Path) -> Iterator[Path]:
    if root := dvc_root(folder):
        from dvc.fs import localfs
        from dvc.ignore import DvcIgnoreFilter

        walk = DvcIgnoreFilter(localfs, str(root)).walk(localfs, str(folder))
    else:
        walk = os.walk(folder)
    for parent, folders, names in walk:
        folders[:] = set(folders) - _NEVER_VERSIONED
        yield from filter(Path.is_file, (Path(parent, name) for name in names if name != ".git"))
