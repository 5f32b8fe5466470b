"""Data that is given in Python: a data frame, or images with their labels."""

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bitnas.data.sources.files import IMAGE_SUFFIXES, ImageFile, file_at, list_files
from bitnas.data.sources.records import SEVERAL
from bitnas.data.sources.samples import Sample
from bitnas.data.sources.sheets import Sheet, clean_cell, clean_rows
from bitnas.errors import UserError
from bitnas.images.memory import as_file, as_list, is_in_memory


@dataclass(frozen=True)
class InMemory:
    """Images with either their `samples` or the `sheet` that labels them."""

    title: str
    files: list[ImageFile]
    samples: list[Sample] = field(default_factory=list)
    sheet: Sheet | None = None
    folder: Path | None = None  # if `files` is its listing, and so holds more than images

    def __str__(self) -> str:
        return self.title


Data = Path | InMemory


def path_of(data: Data) -> Path | None:
    return data.folder if isinstance(data, InMemory) else data


def take_data(data: Any, options: dict[str, Any]) -> Data:
    """What `data` stands for. `labels` and `groups` leave the options if they are in memory."""
    data = _paired(data) if options.get("labels") is None else data
    for option, column in (("labels", "label_column"), ("groups", "group_column")):
        if _is_frame(data) and isinstance(options.get(option), str):
            options[column] = options.pop(option)
    groups, labels = options.pop("groups", None), options.get("labels")
    if labels is None or _is_path(labels):
        labels = None
    else:
        del options["labels"]
    if _is_path(data):
        labels = _paired(labels)
        if groups is not None or not (labels is None or _is_frame(labels)):
            raise UserError(
                "The images of a folder have no order. Give labels as a file or a data frame "
                "with a column of images, and groups as a column of it."
            )
        if labels is None:
            return Path(data)
        sheet = _sheet(_columns(labels))
        return InMemory(str(data), list_files(Path(data)), sheet=sheet, folder=Path(data))
    if options.get("labels") is not None:
        raise UserError("A labels file needs a folder or a zip. Give one label for each image.")
    if labels is not None:
        return _from_lists(_images(data, options.get("image_column")), labels, groups)
    if isinstance(data, tuple) and len(data) == 2:
        return _from_lists(_images(data[0], None), data[1], groups)
    if _is_frame(data):
        extra = (
            {} if groups is None else {"group": _values(groups, len(_images(data, None)), "groups")}
        )
        return _from_frame(_columns(data) | extra)
    # as a torch Dataset is; a Series goes by its index
    is_sized = (
        hasattr(data, "__getitem__") and hasattr(data, "__len__") and not hasattr(data, "iloc")
    )
    rows = (
        [data[at] for at in range(len(data))]
        if is_sized
        else list(data)
        if isinstance(data, Iterable)
        else []
    )
    if rows and all(isinstance(row, Mapping) for row in rows):
        return _from_frame({key: [row.get(key) for row in rows] for key in rows[0]})
    if rows and all(isinstance(row, tuple | list) and len(row) == 2 for row in rows):
        return _from_lists([row[0] for row in rows], [row[1] for row in rows], groups)
    raise UserError(
        "The data must be a path, a data frame of images and labels, or images with `labels=`."
    )


def _paired(given: Any) -> Any:
    """A dict or a Series of labels by image, as two columns."""
    if hasattr(given, "items") and not hasattr(given, "columns"):
        pairs = list(given.items())
        if pairs and all(_is_path(key) and np.isscalar(value) for key, value in pairs):
            return {"image": [key for key, _ in pairs], "label": [value for _, value in pairs]}
    return given


def _from_lists(images: list[Any], labels: Any, groups: Any) -> InMemory:
    files = _files(images)
    names = [clean_cell(label) for label in _values(labels, len(files), "labels")]
    if "" in names:
        raise UserError(f"The image at position {names.index('')} has no label. Leave it out.")
    ties = [None] * len(files) if groups is None else _values(groups, len(files), "groups")
    rows = zip(files, names, ties, strict=True)
    samples = [Sample(file, label, None, clean_cell(group)) for file, label, group in rows]
    return InMemory("the images given", files, samples)


def _from_frame(columns: dict[str, list[Any]]) -> InMemory:
    files: dict[str, ImageFile] = {}
    found = _image_columns(columns)
    for heading in found:
        own = _files(columns[heading], f"{heading}/" * (len(found) > 1), unique=False)
        columns[heading] = [file.name for file in own]
        files |= {file.name: file for file in own if file.name}
    return InMemory("the data frame", list(files.values()), sheet=_sheet(columns))


def _images(data: Any, heading: str | None) -> list[Any]:
    if not _is_frame(data):
        return as_list(data)
    columns = _columns(data)
    found = [heading] if heading in columns else _image_columns(columns)
    if len(found) > 1:
        raise UserError(f"Name the column of images with image_column: {', '.join(found)}.")
    return columns[found[0]]


def _image_columns(columns: dict[str, list[Any]]) -> list[str]:
    def is_image(cell: Any) -> bool:
        return os.path.isfile(cell) if _is_path(cell) else is_in_memory(cell)  # noqa: PTH113

    if found := [name for name, cells in columns.items() if any(map(is_image, cells[:100]))]:
        return found
    cells = (cell for cells in columns.values() for cell in cells[:1])
    paths = [str(cell) for cell in cells if str(cell).lower().endswith(IMAGE_SUFFIXES)]
    example = f" {paths[0]} is not in {Path.cwd()}." if paths else ""
    raise UserError(
        f"No column of the data frame holds images, or paths that exist.{example} If the paths "
        "are within a folder, give that as the data, and the data frame as `labels`."
    )


def _files(images: list[Any], prefix: str = "", *, unique: bool = True) -> list[ImageFile]:
    """Paths are named from below the folder that they share, and the others by position."""
    paths = {at: os.path.abspath(image) for at, image in enumerate(images) if _is_path(image)}  # noqa: PTH100
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()]) if paths else ""  # noqa: PTH120
    files, seen = [], set()
    for at, image in enumerate(images):
        if at in paths:
            name = prefix + paths[at][len(root) :].replace(os.sep, "/").lstrip("/")
            files.append(file_at(f"{name} ({at})" if unique and name in seen else name, paths[at]))
            seen.add(name)
        else:
            name = "" if image is None and not unique else f"{prefix}image {at:06}"
            files.append(ImageFile(name, partial(_open, image)))
    return files


def _open(image: Any) -> io.BytesIO:
    return io.BytesIO(as_file(image))


def _values(given: Any, count: int, what: str) -> list[Any]:
    if isinstance(given, Mapping):
        raise UserError(f"Give {what} as a list, in the order of the images.")
    values = [_scalar(value) for value in (np.asarray(given) if _is_frame(given) else given)]
    if len(values) != count or not count:
        raise UserError(
            f"There are {count:,} images and {len(values):,} {what}. Give one for each."
        )
    if any(isinstance(value, list) for value in values):
        raise UserError(f"Each image needs one value in {what}. Of one-hot rows, take the argmax.")
    return values


def _scalar(value: Any) -> Any:
    """A plain value; None for each library's way to say that it is missing."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "numel"):
        value = value.tolist()
    if isinstance(value, bytes):  # as HDF5 keeps text
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | set):
        return _scalar(next(iter(value))) if len(value) == 1 else list(value)
    return (
        None
        if type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and np.isnan(value))
        else value
    )


def _columns(frame: Any) -> dict[str, list[Any]]:
    if hasattr(frame, "reset_index"):
        if frame.index.name is not None or frame.index.dtype.kind not in "iu":
            is_column = set(frame.index.names) <= set(frame.columns)
            frame = frame.reset_index(drop=is_column, allow_duplicates=True)
        if repeated := list(frame.columns[frame.columns.duplicated()]):
            raise UserError(f"The data frame has two columns called {repeated[0]}. Drop one.")
    frame = frame.to_pydict() if hasattr(frame, "to_pydict") else frame
    names = frame if isinstance(frame, Mapping) else frame.columns
    columns = {str(name): list(map(_unwrapped, frame[name])) for name in names}
    if len(set(map(len, columns.values()))) != 1:
        raise UserError("The data needs columns, all of one length.")
    return columns


def _unwrapped(cell: Any) -> Any:
    """Hugging Face's Parquet files keep each image as its bytes or its path."""
    is_image = isinstance(cell, dict) and cell.keys() == {"bytes", "path"}
    return cell["bytes"] or cell["path"] if is_image else cell


def _sheet(columns: dict[str, list[Any]]) -> Sheet:
    def cell(value: Any) -> Any:
        value = _scalar(value)
        return (SEVERAL.join(map(str, value)) or "[]") if isinstance(value, list) else value

    rows = enumerate(zip(*(map(cell, cells) for cells in columns.values()), strict=True))
    return Sheet([(-1, list(columns)), *clean_rows(rows)], unit="row")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_frame(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")
