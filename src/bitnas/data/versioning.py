"""The hash under which DVC stores a file or folder, which ties a run to its exact data."""

import hashlib
import json
import os
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

_NEVER_VERSIONED = {".git", ".hg", ".dvc"}
_OWN_FOLDERS = {"mlruns", ".bitnas"}
LINKS_PROBLEM = (
    "{} is a link to a folder. DVC neither stores what is behind one, nor sees it change. "
    "Put the folder itself there, or make a copy of the data with `cp -rL`"
)


def dvc_hash(path: Path) -> str:
    """What `dvc add` records as `md5` for this path, in a DVC project or outside one.

    What is behind a link to a folder counts, as it would in a copy that DVC can store.
    Computed here because every search needs it, and importing DVC takes a second.
    """
    if not path.is_dir():
        return _md5(path)
    folder = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links could leave the project)
    listing = [
        {"md5": _md5(file), "relpath": file.relative_to(folder).as_posix()}
        for file in _versioned_files(folder, frozenset())
    ]
    text = json.dumps(sorted(listing, key=itemgetter("relpath")))
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest() + ".dir"


def dvc_root(path: Path) -> Path | None:
    """The DVC project that holds this absolute path, if any."""
    return next((folder for folder in (path, *path.parents) if (folder / ".dvc").is_dir()), None)


def linked_folders(folder: Path) -> list[Path]:
    found = (Path(parent, name) for parent, names, _ in os.walk(folder) for name in names)
    return sorted(filter(Path.is_symlink, found))


def _md5(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _versioned_files(folder: Path, entered: frozenset[Path]) -> Iterator[Path]:
    if root := dvc_root(folder):
        from dvc.fs import localfs
        from dvc.ignore import DvcIgnoreFilter

        walk = DvcIgnoreFilter(localfs, str(root)).walk(localfs, str(folder))
    else:
        walk = os.walk(folder)
    for parent, folders, names in walk:
        own = _OWN_FOLDERS if Path(parent) == Path.cwd() else set()
        folders[:] = set(folders) - _NEVER_VERSIONED - own
        for link in filter(Path.is_symlink, [Path(parent, name) for name in folders]):
            folders.remove(link.name)
            if (target := link.resolve()) not in (inside := entered | {folder.resolve()}):
                yield from _versioned_files(link, inside | {target})
        yield from filter(Path.is_file, (Path(parent, name) for name in names if name != ".git"))
