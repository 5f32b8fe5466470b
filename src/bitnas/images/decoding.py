"""An image file's pixels, upright, from whichever library reads them right."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from bitnas.images.deep import is_deep, read_deep, read_tiff
from bitnas.images.first_decoding import as_first_read
from bitnas.images.jpeg import read_jpeg
from bitnas.images.picture import (
    DECODING,
    FIRST_DECODING,
    DeepPicture,
    Header,
    ImageError,
    TooManyPixelsError,
    check_size,
    several_pages_error,
)
from bitnas.images.ranges import extremes, plain_extremes
from bitnas.images.signatures import is_dicom, is_heif, is_lossy, is_tiff

__all__ = ["Header", "decode", "is_lossy", "read_header"]

# Pillow loads all its plugins on meeting a format outside the first five, so those come first.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000")
_UNKNOWN = "is not a PNG, JPEG, BMP, GIF, TIFF, PGM, WebP, AVIF, HEIC, JPEG 2000 or DICOM image"

# Odd metadata is not the user's problem, and `catch_warnings` is not safe in threads.
warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")


def decode(content: bytes, decoding: int = DECODING) -> Image.Image | DeepPicture:
    """An image in any of Pillow's 8-bit modes, or deep values that have yet to be scaled."""
    with _as_image_error():
        image, _ = _start(content, decoding)
        if isinstance(image, DeepPicture):
            return image
        return _upright(read_jpeg(content, image) if isinstance(image, JpegImageFile) else image)


def read_header(content: bytes, decoding: int = DECODING) -> Header:
    """Describe a file. The pixels of an ordinary 8-bit image are not decoded."""
    with _as_image_error():
        image, patient = _start(content, decoding)
        if not isinstance(image, DeepPicture):
            width, height = image.size[::-1] if _orientation(image) >= 5 else image.size
            return Header(width, height)
        measure = plain_extremes if decoding == FIRST_DECODING else extremes
        ends = None if image.stated_range else measure(image.values)
        usable = ends if ends and np.isfinite(ends).all() else None
        return Header(*image.size, patient, usable, image.is_float, is_deep=True)


def _start(content: bytes, decoding: int) -> tuple[ImageFile.ImageFile | DeepPicture, str]:
    """A deep picture, or an 8-bit file with its pixels not yet read; and the patient's ID."""
    if is_dicom(content):
        from bitnas.images.dicom import read_dicom

        return read_dicom(content, decoding)
    if (image := _open(content)) is None:
        return read_tiff(content), ""
    if not is_deep(content, image):
        return image, ""
    if decoding == FIRST_DECODING and image.format != "JPEG2000":
        return as_first_read(image, _upright), ""
    return read_deep(content, image, _orientation(image)), ""


def _ignoring_bad_exif() -> suppress:
    """Editors often damage EXIF, and viewers show the picture all the same."""
    return suppress(SyntaxError, ValueError, TypeError, struct.error)


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise TooManyPixelsError from None
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        raise ImageError(f"cannot be decoded ({' '.join(str(error).split())})") from error


def _open(content: bytes) -> ImageFile.ImageFile | None:
    """The file with its pixels not yet read, or None for a kind of TIFF that Pillow lacks."""
    if not content:
        raise ImageError("is empty")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        if is_tiff(content):
            return None
        if not is_heif(content):
            raise ImageError(_UNKNOWN) from None
        image = _open_heic(content)
    check_size(*image.size)
    if isinstance(image, TiffImageFile) and image.is_animated:
        first_size = image.size
        image.seek(1)
        if image.size == first_size:  # A smaller second page is only a preview.
            raise several_pages_error()
        image.seek(0)
    return image


def _open_heic(content: bytes) -> ImageFile.ImageFile:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError(
            "is HEIC, whose decoder is under the GPL; add it with `pip install 'bitnas[heic]'`"
        ) from None
    return HeifImageFile(io.BytesIO(content))


def _orientation(image: Image.Image) -> int:
    """EXIF's code, from 1 to 8. A TIFF has none here: Pillow reports its size upright."""
    with _ignoring_bad_exif():
        if "exif" in image.info:
            return range(9).index(image.getexif().get(ExifTags.Base.Orientation) or 1)
    return 1


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with _ignoring_bad_exif():
        ImageOps.exif_transpose(image, in_place=True)
    return image
