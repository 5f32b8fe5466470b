"""The files in a folder or a zip. An archive is read in place and never unpacked."""

import os
import re
import stat
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO

from bitnas.errors import UserError
from bitnas.images.picture import ImageError
from bitnas.images.signatures import SIGNATURE_LENGTH, looks_like_image

MAX_FILES = 1_000_000
MAX_FILE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 64 * 2**30

# JPEG XL cannot be decoded. It counts as an image so that it is reported by name.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".dcm", ".dicom", ".ima"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".jxl"),
)
_JUNK = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "dicomdir", "mlruns"}
_UTF8_FLAG = 0x800
_SETTLING_SECONDS = 2  # the coarsest clock of a common filesystem


@dataclass(frozen=True)
class ImageFile:
    """A file, named by its path inside the folder or zip.

    `stamp` changes whenever the content can have changed; it is None where that is not certain.
    """

    name: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    stamp: str | None = None

    @property
    def suffix(self) -> str:
        _, dot, ending = self.name.rpartition("/")[2].rpartition(".")
        return dot + ending.lower() if dot else ""

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2].rsplit(".", 1)[0]

    def read(self) -> bytes:
        """The file's content. Raises `ImageError`."""
        if self.size > MAX_FILE_BYTES:
            raise ImageError(f"is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
        return self._read(self.size or MAX_FILE_BYTES)

    def portable(self) -> "ImageFile":
        """A copy for another process, which holds the content, or else why it has none."""
        try:
            return replace(self, open=partial(BytesIO, self.read()))
        except ImageError as error:
            return replace(self, open=partial(_refuse, str(error)))

    def is_image(self) -> bool:
        if not re.fullmatch(r"(\.\d+)?", self.suffix):
            return self.suffix in IMAGE_SUFFIXES
        try:  # Scanners name files with a bare number or a dotted UID, and downloads lose suffixes.
            start = self._read(SIGNATURE_LENGTH)
        except ImageError:
            return True
        return looks_like_image(start)

    def _read(self, length: int) -> bytes:
        try:
            with self.open() as stream:
                return stream.read(length)
        except ImageError:
            raise
        except OSError as error:
            raise ImageError(f"cannot be read ({error.strerror or error})") from error
        except Exception as error:  # Each compression method has its own error type.
            raise ImageError(f"cannot be unpacked ({error})") from error


def _refuse(problem: str) -> IO[bytes]:
    raise ImageError(problem)


def list_images(path: Path) -> list[ImageFile]:
    """The images in a folder or a zip, sorted by name, or the one image that `path` is."""
    files = list_files(path)
    if not path.is_dir() and not _is_archive(path):
        return files
    images = [file for file in files if file.is_image()]
    if not images:
        raise UserError(f"{path} holds no images.")
    return images


def list_files(path: Path) -> list[ImageFile]:
    """Every file but hidden ones and the litter of operating systems, sorted by name."""
    try:
        if path.is_dir():
            files = list(islice(_walk(str(path), "", frozenset()), MAX_FILES + 1))
        elif _is_archive(path):
            files = archive_members(zipfile.ZipFile(path), str(path), _stamp(path.stat()))
        else:
            files = [_on_disk(path.name, str(path), path.stat())]
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} does not exist.") from None
    except OSError as error:
        raise UserError(f"{error.filename or path} cannot be read: {error.strerror}.") from None
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None
    if len(files) > MAX_FILES:
        raise UserError(f"{path} holds more than the limit of {MAX_FILES:,} files.")
    return sorted(files, key=lambda file: file.name)


def file_at(name: str, path: str) -> ImageFile:
    """One that is missing is reported by name when it is read."""
    try:
        return _on_disk(name, path, Path(path).stat())
    except OSError:
        return ImageFile(name, partial(_open, path))


def archive_members(archive: zipfile.ZipFile, title: str, stamp: str | None) -> list[ImageFile]:
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{title} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GB. "
            "If you trust it, unpack it and give the folder."
        )
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{title} is protected by a password. Unpack it and give the folder.")
    files = []
    meant = _unmarked_names(members)
    for member in members:
        path = meant.get(member.filename, member.filename).replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        if parts and not path.endswith("/") and not any(map(_is_junk, parts)):
            place = stamp and f"{stamp}:{member.header_offset}"
            opener = partial(archive.open, member)
            files.append(ImageFile("/".join(parts), opener, member.file_size, place))
    if repeated := [name for name, count in Counter(f.name for f in files).items() if count > 1]:
        raise UserError(f"{title} holds several files named {repeated[0]}. Zip the folder again.")
    return files


def _unmarked_names(members: list[zipfile.ZipInfo]) -> dict[str, str]:
    """What names of no stated encoding mean. Windows writes code page 437, but macOS UTF-8."""
    names = [m.filename for m in members if not (m.flag_bits & _UTF8_FLAG or m.filename.isascii())]
    if not names:
        return {}
    from charset_normalizer import from_bytes

    text = from_bytes("\0".join(names).encode("cp437"), cp_isolation=["utf_8"], threshold=100)
    return dict(zip(names, str(text.best()).split("\0"), strict=True)) if text else {}


def _is_archive(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        return True
    return path.suffix.lower() not in {".npz", *IMAGE_SUFFIXES} and zipfile.is_zipfile(path)


def _is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[ImageFile]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link that loops
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _is_junk(entry.name)]
    for entry in entries:
        name = prefix + os.fsencode(entry.name).decode(errors="backslashreplace")
        try:
            status = entry.stat()
        except OSError:  # A broken link is reported by name when it is read.
            yield ImageFile(name, partial(_open, entry.path))
            continue
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(entry.path, name + "/", ancestors | {real})
        elif stat.S_ISREG(status.st_mode):
            yield _on_disk(name, entry.path, status)


def _on_disk(name: str, path: str, status: os.stat_result) -> ImageFile:
    return ImageFile(name, partial(_open, path), status.st_size, _stamp(status))


def _open(path: str) -> IO[bytes]:
    return Path(path).open("rb")


def _stamp(status: os.stat_result) -> str | None:
    # No program can set the change time back, but Windows has none, and a file written just now
    # could be written again within the same tick.
    if os.name == "nt" or time.time() - status.st_ctime < _SETTLING_SECONDS:
        return None
    times = f"{status.st_mtime_ns}:{status.st_ctime_ns}"
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{times}"
