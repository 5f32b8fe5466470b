"""Images of more than 8 bits, or signed. Pillow cuts deep colour to 8 bits, and lacks floats."""

import io
import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from bitnas.images.picture import DeepPicture, ImageError, Range, check_size, several_pages_error

_Tag = ExifTags.Base
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB = range(3)
_SIGNED = 2
_ALPHA = (1, 2)  # TIFF's other extra samples are data, such as an infrared band.

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It remarks on odd metadata.


def is_deep(content: bytes, image: ImageFile.ImageFile) -> bool:
    if isinstance(image, TiffImageFile):
        tags = image.tag_v2
        is_wide = np.max(tags.get(_Tag.BitsPerSample, 1)) > 8
        is_signed = _SIGNED in np.ravel(tags.get(_Tag.SampleFormat, 1))
        return bool((is_wide or is_signed) and tags.get(_Tag.PhotometricInterpretation, 0) <= _RGB)
    if image.format == "PNG":
        return content[24] == 16
    if image.format == "JPEG2000":
        return _jpeg_2000_bits(content) > 8
    return image.mode[0] in "IF" or _is_deep_ppm(image)


def read_deep(content: bytes, image: ImageFile.ImageFile, orientation: int) -> DeepPicture:
    """`image` was opened from `content`, and `is_deep`."""
    if isinstance(image, TiffImageFile):
        return read_tiff(content)
    if _is_deep_ppm(image):
        count, start = image.width * image.height * 3, image.tile[0].offset
        return _picture(np.frombuffer(content, ">u2", count, start).reshape(image.height, -1, 3))
    if image.format == "PPM":
        is_stretched = image.tile[0].codec_name != "raw"  # by Pillow, from the header's maximum
        values = np.asarray(image, np.float32 if image.mode == "F" else np.uint16)
        return _picture(values, (0, 65535) if is_stretched else None)
    import imagecodecs

    if image.format == "PNG":
        return _picture(imagecodecs.png_decode(content), orientation=orientation)
    values = imagecodecs.jpeg2k_decode(content)
    return _picture(values, stored_range(values, _jpeg_2000_bits(content)), orientation)


def read_tiff(content: bytes) -> DeepPicture:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        if not file.pages:
            raise ImageError("is a TIFF file that is truncated or holds no image")
        page = file.pages.first
        check_size(page.imagewidth, page.imagelength)
        if page.imagedepth > 1 or any(other.shape == page.shape for other in file.pages[1:2]):
            raise several_pages_error()
        if page.photometric > _RGB or page.samplesperpixel > 4:
            raise ImageError("is a TIFF file that is neither grey nor RGB; save it as one of those")
        values = page.asarray(maxworkers=1)
        if "S" in page.axes:
            values = np.moveaxis(values, page.axes.index("S"), -1)
        if page.samplesperpixel in (2, 4) and not set(page.extrasamples) & set(_ALPHA):
            values = values[..., :-1]
        stated = stored_range(values, page.bitspersample)
        orientation = page.tags.valueof(_Tag.Orientation.value, 1)
        return _picture(values, stated, orientation, page.photometric == _MIN_IS_WHITE)


def stored_range(values: NDArray[Any], bits: int) -> Range | None:
    """What this many bits can hold. 16 is the container's size, which says nothing of its use."""
    if values.dtype.kind == "f" or bits >= 16:
        return None
    lowest = -(2 ** (bits - 1)) if values.dtype.kind == "i" else 0
    return lowest, lowest + 2**bits - 1


def _picture(
    values: NDArray[Any], stated: Range | None = None, orientation: int = 1, inverted: bool = False
) -> DeepPicture:
    """`values` is [H, W] or [H, W, C], in which a second or fourth channel is opacity."""
    if values.dtype.kind not in "iuf":
        raise ImageError(f"holds values of the type {values.dtype}, which are not brightness")
    is_float = values.dtype.kind == "f"
    with np.errstate(over="ignore"):  # Infinities are refused later.
        values = np.atleast_3d(values.astype(np.float32, copy=False) if is_float else values)
    if orientation >= 5:
        values = values.swapaxes(0, 1)
    down, across = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    values = values[::down, ::across]
    channels = values.shape[2]
    opacity = _opacity(values[..., -1]) if channels in (2, 4) else None
    colours = values[..., :3] if channels > 2 else values[..., 0]
    return DeepPicture(colours, stated, is_float, inverted, opacity)


def _opacity(alpha: NDArray[Any]) -> NDArray[np.uint8]:
    most = alpha.max()
    is_unit = alpha.dtype.kind == "f" and most <= 1
    full = 1 if is_unit else 2 ** max(int(most).bit_length(), 8) - 1
    opacity: NDArray[np.uint8] = (alpha * np.float32(255 / full) + 0.5).astype(np.uint8)
    return opacity


def _is_deep_ppm(image: ImageFile.ImageFile) -> bool:
    """Whether this is binary colour with the maximum 65535. Pillow scales other maxima rightly."""
    if image.format != "PPM" or image.mode != "RGB":
        return False
    return image.tile[0].codec_name == "ppm" and image.tile[0].args == ("RGB", 65535)


def _jpeg_2000_bits(content: bytes) -> int:
    """The first component's depth, in the SIZ segment that opens the codestream."""
    return (content[content.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
