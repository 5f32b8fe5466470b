"""From a dataset's name to a folder of labelled images."""

import glob
import hashlib
import sys
from pathlib import Path

from bitnas.data.catalogue.download import SourceError, check_sha256, download
from bitnas.data.catalogue.entries import CATALOGUE, Entry
from bitnas.data.catalogue.writing import write_imported
from bitnas.data.sources.files import list_files
from bitnas.errors import BitnasError, UserError
from bitnas.images.picture import ImageError
from bitnas.storage import drafting, remove_drafts

_BUNDLED = "digits"
_TERMS_FILE = "TERMS.md"


def fetch_dataset(
    name: str, folder: Path, *, downloads: Path, source: str | None, sha256: str | None
) -> None:
    """Write the dataset to `folder`, which appears whole or not at all.

    `source` is a URL, zip or unpacked folder to use instead of the publisher's address, and
    `sha256` a checksum to demand instead of the publisher's.
    """
    if name != _BUNDLED and name not in CATALOGUE:
        known = ", ".join([*CATALOGUE, _BUNDLED])
        raise UserError(f"The catalogue has no dataset {name!r}. It has {known}.")
    if folder.exists():
        raise UserError(f"{folder} exists already. Remove it to fetch {name} again.")
    remove_drafts(folder.parent, glob.escape(folder.name))
    try:
        with drafting(folder) as draft:
            draft.mkdir()
            if name == _BUNDLED:
                from bitnas.data.catalogue.digits import write_digits

                write_digits(draft)
            else:
                entry = CATALOGUE[name]
                _import(entry, _obtain(name, source or entry.url, sha256, downloads), draft)
    except OSError as error:
        raise BitnasError(f"{name} could not be written: {error}") from None


def _obtain(name: str, source: str, sha256: str | None, downloads: Path) -> Path:
    if source.lower().startswith(("http://", "https://")):
        sha256 = sha256 or CATALOGUE[name].sha256
        key = hashlib.sha256(f"{source} {sha256}".encode()).hexdigest()[:12]
        archive = downloads / f"{name}-{key}.zip"
        if not archive.exists():
            download(source, archive, sha256)
        return archive
    local = Path(source).expanduser()
    if sha256 and local.is_dir():
        raise SourceError(f"{local} is a folder, which has no sha256 to check.")
    if sha256 and local.exists():
        check_sha256(local, sha256, title=source)
    return local


def _import(entry: Entry, archive: Path, folder: Path) -> None:
    try:
        labels = write_imported(entry.importer(list_files(archive)), folder)
    except ImageError as error:
        raise UserError(f"In {archive}, {error}. Get the archive again.") from None
    if len(labels) < 2:
        raise UserError(f"{archive} does not hold both classes in the layout {entry.layout}.")
    notice = f"Credit: {entry.credit}\nTerms: {entry.terms}\nKept together: {entry.grouping}\n"
    (folder / _TERMS_FILE).write_bytes(notice.encode())
    print(notice, end="", file=sys.stderr)
