"""Images in memory as lossless files, so that they take the same path as every other image."""

import io
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from bitnas.images.picture import ImageError, check_size

_MOST_CHANNELS = 4


def as_list(images: Any) -> list[Any]:
    """The items of a batch or a collection, or a list of the one image or path that was given.

    An array is [H, W], [H, W, C], [N, H, W] or [N, H, W, C]. A tensor has C before H and W.
    """
    if (pixels := _pixels(images)) is not None:
        is_batch = pixels.ndim == 4 or (pixels.ndim == 3 and pixels.shape[-1] > _MOST_CHANNELS)
        return list(pixels) if is_batch else [pixels]
    if isinstance(images, str | os.PathLike) or is_in_memory(images):
        return [images]
    return list(images)


def is_in_memory(item: Any) -> bool:
    """Whether this is a file's bytes, a PIL image, an array or a tensor."""
    return isinstance(item, bytes | Image.Image) or _is_tensor(item) or _is_array(item)


def as_file(image: Any) -> bytes:
    """One image as the content of a file. Raises `ImageError`."""
    if isinstance(image, bytes):
        return image
    if isinstance(image, Image.Image):
        return _from_pillow(image)
    if (pixels := _pixels(image)) is None:
        raise ImageError("is not a path, bytes, a PIL image, an array or a tensor")
    if pixels.ndim < 2 or pixels.shape[2:] > (_MOST_CHANNELS,) or pixels.ndim > 3:
        raise ImageError(f"has the shape {pixels.shape}, not [H, W] or [H, W, C]")
    if not pixels.size:
        raise ImageError("is empty")
    check_size(*pixels.shape[:2])
    return _from_array(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _is_tensor(item: Any) -> bool:
    torch = sys.modules.get("torch")  # Whoever holds a tensor has imported it.
    return torch is not None and isinstance(item, torch.Tensor)


def _is_array(item: Any) -> bool:
    has_pixels = hasattr(item, "__array__") and len(getattr(item, "shape", ())) >= 2
    return has_pixels and np.asarray(item).dtype.kind in "biuf"


def _pixels(item: Any) -> NDArray[Any] | None:
    """An array or a tensor as an array with its channels last."""
    if not _is_tensor(item):
        return np.asarray(item) if _is_array(item) else None
    pixels: NDArray[Any] = (item.float() if item.is_floating_point() else item).numpy(force=True)
    has_channels_first = pixels.ndim >= 3 and pixels.shape[-3] <= _MOST_CHANNELS
    return np.moveaxis(pixels, -3, -1) if has_channels_first else pixels


def _from_array(pixels: NDArray[Any]) -> bytes:
    if pixels.dtype == np.bool_:
        pixels = pixels * np.uint8(255)
    elif pixels.dtype not in (np.uint8, np.uint16):
        pixels = pixels.astype(np.float32 if pixels.dtype.kind == "f" else np.int32)
    if pixels.ndim == 2 or pixels.dtype == np.uint8:
        return _from_pillow(Image.fromarray(pixels))
    import tifffile  # Pillow has no mode for deep colour.

    file, channels = io.BytesIO(), pixels.shape[2]
    tifffile.imwrite(
        file,
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig",
        extrasamples=None if channels == 3 else ["unassalpha"],
    )
    return file.getvalue()


def _from_pillow(image: Image.Image) -> bytes:
    file = io.BytesIO()
    try:
        image = ImageOps.exif_transpose(image)
        if image.has_transparency_data:  # TIFF has no other way to store it.
            image = image.convert("RGBA")
        image.save(file, "TIFF", compression="raw")
    except (AttributeError, TypeError, ValueError, OSError) as error:
        raise ImageError(f"cannot be decoded ({error})") from None
    return file.getvalue()
