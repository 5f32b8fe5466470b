"""Whatever a user hands to `predict`, as a stream of named image files."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from bitnas.data.sources.files import list_images
from bitnas.errors import UserError
from bitnas.images.preprocessing import ImageError

InMemory: TypeAlias = bytes | Image.Image | NDArray[Any]
Input: TypeAlias = str | os.PathLike[str] | InMemory
Inputs: TypeAlias = Input | Iterable[Input]


@dataclass(frozen=True)
class NamedInput:
    name: str
    read: Callable[[], bytes]


def named_inputs(inputs: Inputs) -> Iterator[NamedInput]:
    """A file is named as it was given, and an image in memory by its position.

    An image in a folder or zip is named by its path inside, as in a labels file. With several
    inputs, the input's own path goes in front.
    """
    items = _as_list(inputs)
    for position, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            yield from _on_disk(Path(item), alone=len(items) == 1)
        else:
            yield NamedInput(str(position), partial(_encode, item))


def _as_list(inputs: Any) -> list[Input]:
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf":
        is_batch = inputs.ndim == 4 or (inputs.ndim == 3 and inputs.shape[-1] > 4)
        return list(inputs) if is_batch else [inputs]
    if isinstance(inputs, str | os.PathLike | bytes | Image.Image):
        return [inputs]
    return list(inputs)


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


def _encode(image: InMemory) -> bytes:
    """A lossless file, so that images in memory pass through the one preprocessing function."""
    if isinstance(image, bytes):
        return image
    file = io.BytesIO()
    try:
        if isinstance(image, np.ndarray):
            image = Image.fromarray(image.squeeze(2) if image.shape[2:] == (1,) else image)
        image = ImageOps.exif_transpose(image)
        if image.has_transparency_data:  # TIFF has no other way to store it.
            image = image.convert("RGBA")
        image.save(file, "TIFF", compression="raw")
    except (AttributeError, TypeError, ValueError, OSError) as error:
        raise ImageError(
            f"is not a path, bytes, a PIL image, or an array of uint8 or of grey values ({error})"
        ) from None
    return file.getvalue()
