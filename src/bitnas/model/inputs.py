"""Whatever a user hands to `predict`, as a stream of named image files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from bitnas.data.sources.files import IMAGE_SUFFIXES, list_images
from bitnas.errors import UserError
from bitnas.images.memory import as_file, as_list, is_in_memory

type InMemory = bytes | Image.Image | NDArray[Any]
type Input = str | os.PathLike[str] | InMemory
type Inputs = Input | Iterable[Any]  # also a tensor or a DataFrame

_CELLS_TRIED = 100
_USUAL_COLUMN = "image"


@dataclass(frozen=True)
class NamedInput:
    name: str
    read: Callable[[], bytes]


def named_inputs(inputs: Inputs) -> Iterator[NamedInput]:
    """A file is named as it was given, and an image in memory by its position.

    An image in a folder or zip is named by its path inside, as in a labels file. With several
    inputs, the input's own path goes in front.
    """
    is_table = isinstance(inputs, Mapping) or hasattr(inputs, "columns")
    items = _image_column(inputs) if is_table else as_list(inputs)
    for position, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            yield from _on_disk(Path(item), alone=len(items) == 1)
        else:
            yield NamedInput(str(position), partial(as_file, item))


def _image_column(table: Any) -> list[Any]:
    """The column of a DataFrame, or of a dict of lists, that holds images or their paths."""
    columns = {name: as_list(table[name]) for name in getattr(table, "columns", table)}
    if not any(map(len, columns.values())):
        return []
    found = [name for name, cells in columns.items() if any(map(_is_image, cells[:_CELLS_TRIED]))]
    if len(found) == 1:
        return columns[found[0]]
    if _USUAL_COLUMN in (found or columns):
        return columns[_USUAL_COLUMN]
    problem = "Several columns of the table hold" if found else "No column of the table holds"
    names = ", ".join(map(repr, islice(found or columns, 10)))
    raise UserError(
        f"{problem} images or paths of image files: {names}. Give the one column, as table[NAME]."
    )


def _is_image(cell: Any) -> bool:
    if not isinstance(cell, str | os.PathLike):
        return is_in_memory(cell)
    return Path(cell).suffix.lower() in IMAGE_SUFFIXES or os.path.isfile(cell)  # noqa: PTH113


def _on_disk(path: Path, *, alone: bool) -> Iterator[NamedInput]:
    try:
        files = list_images(path)
    except UserError as error:
        yield NamedInput(path.as_posix(), partial(_fail, error))
        return
    is_image = path.is_file() and [file.name for file in files] == [path.name]
    for file in files:
        if is_image:
            yield NamedInput(path.as_posix(), file.read)
        else:
            yield NamedInput(file.name if alone else (path / file.name).as_posix(), file.read)


def _fail(error: UserError) -> bytes:
    raise error
