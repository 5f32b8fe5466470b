"""A MedMNIST-style .npz: `train_images`, `train_labels`, and the same for `val` and `test`."""

import io
import re
import shutil
import tempfile
import threading
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from bitnas.data.sources.files import MAX_FILES, ImageFile, archive_members
from bitnas.data.sources.samples import Sample, split_named
from bitnas.errors import UserError
from bitnas.images.memory import as_file
from bitnas.images.picture import MAX_PIXELS, ImageError

_IMAGES = re.compile(r"(?:(\w+)_)?(?:images|x)(?:_(\w+))?\.npy", re.IGNORECASE)


class _Images:
    """One array of images, unpacked to disk on first use because it may not fit in memory."""

    def __init__(self, member: ImageFile) -> None:
        self._member = member
        self._lock = threading.Lock()
        self._array: NDArray[Any] | None = None
        with member.open() as stream:
            major, _ = np.lib.format.read_magic(stream)
            header = getattr(np.lib.format, f"read_array_header_{major}_0")(stream)
        self.shape, _, dtype = header
        if len(self.shape) < 3 or self.shape[3:] not in ((), (1,), (3,), (4,)):
            raise ValueError(f"{member.name} is {self.shape}, not [N, H, W] or [N, H, W, 3]")
        if self.shape[0] > MAX_FILES or self.shape[1] * self.shape[2] > MAX_PIXELS:
            raise ValueError(f"the limits are {MAX_FILES:,} images of {MAX_PIXELS:,} pixels")
        if dtype.kind not in "biuf":
            raise ValueError(f"{member.name} is {dtype}, not numbers")

    def open(self, row: int) -> IO[bytes]:
        """A row as a TIFF file, so that it takes the same path as every other image."""
        return io.BytesIO(as_file(np.array(self._unpacked()[row])))

    def _unpacked(self) -> NDArray[Any]:
        with self._lock:
            if self._array is None:
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    path = Path(folder) / "images.npy"
                    with self._member.open() as stream, path.open("wb") as copy:
                        shutil.copyfileobj(stream, copy)
                    self._array = np.load(path, mmap_mode="r")
            return self._array


def samples_from_npz(file: ImageFile) -> list[Sample]:
    try:
        archive = zipfile.ZipFile(file.open())
        members = {m.name.lower(): m for m in archive_members(archive, file.name, file.stamp)}
        found = filter(None, map(_IMAGES.fullmatch, members))
        samples = [sample for match in found for sample in _samples(match, members)]
    except (OSError, ValueError, zipfile.BadZipFile, ImageError) as error:
        raise UserError(f"{file.name} cannot be used: {error}.") from None
    if not samples:
        raise UserError(
            f"{file.name} needs the arrays train_images and train_labels (likewise for val and "
            "test, if it has them), or images and labels."
        )
    return samples


def _samples(match: re.Match[str], members: dict[str, ImageFile]) -> list[Sample]:
    member = members[match[0]]
    part = match[1] or match[2] or ""
    if part and not split_named(part):
        raise ValueError(f"{member.name} is not of train, val or test")
    labels_name = (
        match[0].replace("images", "labels") if "images" in match[0] else match[0].replace("x", "y")
    )
    if labels_name not in members:
        raise ValueError(f"it has {member.name} but no {labels_name}")
    images = _Images(member)
    labels = np.load(io.BytesIO(members[labels_name].read()))
    if labels.shape not in ((images.shape[0],), (images.shape[0], 1)):
        raise ValueError(f"{labels_name} is {labels.shape}, not one label for each image")
    if labels.dtype.kind == "f":
        if (labels != np.round(labels)).any():
            raise ValueError(f"{labels_name} holds values that are not whole numbers")
        labels = labels.astype(int)
    stem = member.name.removesuffix(".npy")
    return [
        Sample(
            ImageFile(
                f"{stem}/{row:06}",
                partial(images.open, row),
                stamp=member.stamp and f"{member.stamp}:{row}",
            ),
            label,
            split_named(part),
        )
        for row, label in enumerate(labels.ravel().astype(str).tolist())
    ]
