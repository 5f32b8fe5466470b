"""An image file's pixels as a viewer would show them: upright, opaque, grey or RGB."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

from bitnas.images.picture import DeepPicture, ImageError, Range, TooManyPixelsError, check_size

DICOM_PREFIX_LENGTH = 132

_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
_Tag = ExifTags.Base

# Odd metadata is not the user's problem, and `catch_warnings` is not safe in threads.
warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")


@dataclass(frozen=True)
class Header:
    """What must be known of a file before the dataset's size and value range can be chosen."""

    width: int
    height: int
    patient: str = ""
    extremes: Range | None = None  # only for deep images that state no range
    is_float: bool = False


def is_dicom(content: bytes) -> bool:
    return content[DICOM_PREFIX_LENGTH - 4 : DICOM_PREFIX_LENGTH] == b"DICM"


def is_lossy(content: bytes) -> bool:
    return content.startswith((b"\xff\xd8", b"RIFF"))  # JPEG, WebP


def decode(content: bytes) -> Image.Image | DeepPicture:
    """An image of mode L or RGB, or deep values that have yet to be scaled to 8 bits."""
    with _as_image_error():
        if is_dicom(content):
            from bitnas.images.dicom import read_dicom

            return read_dicom(content)[0]
        image = _open(content)
        return _deep(image) if _is_deep(image) else _opaque(_upright(image))


def read_header(content: bytes) -> Header:
    """Describe a file. The pixels of an ordinary 8-bit image are not decoded."""
    with _as_image_error():
        if is_dicom(content):
            from bitnas.images.dicom import read_dicom

            return _describe(*read_dicom(content))
        image = _open(content)
        if _is_deep(image):
            return _describe(_deep(image), "")
        with _ignoring_bad_exif():
            # Pillow already reports a TIFF's size upright.
            if "exif" in image.info and image.getexif().get(_Tag.Orientation) in (5, 6, 7, 8):
                return Header(image.height, image.width)
        return Header(image.width, image.height)


def _ignoring_bad_exif() -> suppress:
    """Editors often damage EXIF, and viewers show the picture all the same."""
    return suppress(SyntaxError, ValueError, TypeError, struct.error)


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except UnidentifiedImageError:
        raise ImageError("is not a PNG, JPEG, BMP, GIF, TIFF, PGM, WebP or DICOM image") from None
    except Image.DecompressionBombError:
        raise TooManyPixelsError from None
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        raise ImageError(f"cannot be decoded ({' '.join(str(error).split())})") from error


def _open(content: bytes) -> ImageFile.ImageFile:
    if not content:
        raise ImageError("is empty")
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    check_size(*image.size)
    if image.format == "JPEG":
        image.decodermaxblock = len(content)  # Between blocks, a thread would wait for the GIL.
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.is_animated:
        first_size = image.size
        image.seek(1)
        if image.size == first_size:  # A smaller second page is only a preview.
            raise ImageError("holds several pages; save each as its own image")
        image.seek(0)
    return image


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with _ignoring_bad_exif():
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _deep(image: ImageFile.ImageFile) -> DeepPicture:
    stated: Range | None = None
    inverted = False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        stated = _tiff_range(image.tag_v2)
        inverted = image.tag_v2.get(_Tag.PhotometricInterpretation) == 0
    elif image.format == "PPM" and image.tile[0].codec_name != "raw":
        stated = (0, 65535)  # Pillow has stretched the header's maximum to this.
    return DeepPicture(np.asarray(_upright(image)), stated, image.mode == "F", inverted)


def _tiff_range(tags: TiffImagePlugin.ImageFileDirectory_v2) -> Range | None:
    def first(*keys: int) -> float | None:
        return next((float(np.ravel(tags[key])[0]) for key in keys if key in tags), None)

    low = first(_Tag.SMinSampleValue, _Tag.MinSampleValue) or 0.0
    high = first(_Tag.SMaxSampleValue, _Tag.MaxSampleValue)
    if high is not None and high > low:
        return low, high
    return (0, 4095) if first(_Tag.BitsPerSample) == 12 else None


def _describe(picture: Image.Image | DeepPicture, patient: str) -> Header:
    if isinstance(picture, Image.Image):
        return Header(picture.width, picture.height, patient)
    height, width = picture.values.shape[:2]
    if picture.stated_range or not np.isfinite(picture.values).all():
        return Header(width, height, patient)
    extremes = float(picture.values.min()), float(picture.values.max())
    return Header(width, height, patient, extremes, picture.is_float)
