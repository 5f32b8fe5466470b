"""JPEG, which cameras and downloads often leave without its last few bytes."""

import io

import numpy as np
from PIL import Image, ImageFile

from bitnas.images.picture import ImageError

_PROGRESSIVE_FRAME, _SCAN, _END = b"\xff\xc2", b"\xff\xda", b"\xff\xd9"
_LOST_SHARE = 0.02
_LOST_PIXELS = 640  # two blocks of a small image, with the colour that they spread


def read_jpeg(content: bytes, image: ImageFile.ImageFile) -> Image.Image:
    """Load `image`, which was opened from `content`."""
    try:
        return _loaded(image, len(content))
    except OSError as error:
        if "truncated" not in str(error):
            raise
    mended = _from_bytes(content + _END)
    lost, pixels = _lost_pixels(content, mended), mended.width * mended.height
    allowed = max(_LOST_SHARE * pixels, min(_LOST_PIXELS, pixels / 4))
    if lost > allowed or (image.info.get("progressive") and _lacks_scans(content, mended)):
        raise ImageError("is truncated, and part of the picture is missing")
    return mended


def _lost_pixels(content: bytes, mended: Image.Image) -> int:
    """What is missing changes with the bytes that stand in for it, or is left flat grey."""
    length = mended.width * mended.height // 4 + 2000
    grey = np.asarray(mended.convert("L"))
    lost = np.zeros(grey.shape, bool)
    for filler in (bytes(length), bytes(range(255)) * (length // 255)):
        lost |= grey != np.asarray(_from_bytes(content + filler + _END).convert("L"))
    is_blank = (grey == 128).all(axis=1)
    lost[np.logical_and.accumulate(is_blank[::-1])[::-1]] = True
    return int(np.count_nonzero(lost))


def _lacks_scans(content: bytes, image: Image.Image) -> bool:
    """Whether some of a block's 64 coefficients never get their last bit."""
    finished = 0
    for scan in content[content.rfind(_PROGRESSIVE_FRAME) :].split(_SCAN)[1:]:
        components = scan[2]
        first, last, bits = scan[3 + 2 * components : 6 + 2 * components]
        finished += 0 if bits & 0x0F else components * (last - first + 1)
    return finished < 64 * len(image.getbands())


def _from_bytes(content: bytes) -> Image.Image:
    return _loaded(Image.open(io.BytesIO(content), formats=["JPEG"]), len(content))


def _loaded(image: ImageFile.ImageFile, length: int) -> Image.Image:
    image.decodermaxblock = length  # Between blocks, a thread would wait for the GIL.
    image.load()
    return image
