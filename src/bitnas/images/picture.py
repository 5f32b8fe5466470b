"""What every decoder returns or raises."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from bitnas.errors import UserError

MAX_PIXELS = 150_000_000

Range = tuple[float, float]


class ImageError(UserError):
    """An image cannot be used. The message says why; the caller adds the file's name."""


class TooManyPixelsError(ImageError):
    def __init__(self, message: str = f"has more than the limit of {MAX_PIXELS:,} pixels") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class DeepPicture:
    """Values of more than 8 bits, and the range from black to white if the file states it."""

    values: NDArray[Any]
    stated_range: Range | None
    is_float: bool = False
    inverted: bool = False


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise TooManyPixelsError
