"""What every decoder returns or raises."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitnas.errors import UserError

MAX_PIXELS = 150_000_000

# A model keeps the way of reading files that it was trained with. Raise this whenever a file
# that could be read gives other pixels, and keep the earlier way, as `first_decoding` does.
DECODING = 2
FIRST_DECODING = 1

Range = tuple[float, float]


class ImageError(UserError):
    """An image cannot be used. The message says why; the caller adds the file's name."""


class TooManyPixelsError(ImageError):
    def __init__(self, message: str = f"has more than the limit of {MAX_PIXELS:,} pixels") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class DeepPicture:
    """Values of more than 8 bits, and the range from black to white if the file states it."""

    values: NDArray[Any]  # [H, W] or [H, W, 3]
    stated_range: Range | None
    is_float: bool = False
    inverted: bool = False
    opacity: NDArray[np.uint8] | None = None

    def __post_init__(self) -> None:
        shape = self.values.shape
        if len(shape) < 2 or shape[2:] not in ((), (3,)) or 0 in shape:
            raise ImageError(f"is damaged: its pixels have the shape {shape}")

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]


@dataclass(frozen=True)
class Header:
    """What must be known of a file before the dataset's size and value range can be chosen."""

    width: int
    height: int
    patient: str = ""
    extremes: Range | None = None  # without hot pixels; only for deep images that state no range
    is_float: bool = False
    is_deep: bool = False


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise TooManyPixelsError


def several_pages_error() -> ImageError:
    return ImageError("holds several pages; save each as its own image")
