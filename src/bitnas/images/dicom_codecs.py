"""A pydicom plugin for JPEG Lossless, JPEG-LS and deep JPEG, which Pillow cannot decode.

pydicom's own plugins for these are under the GPL, or end the process on a damaged file.
"""

import io
from typing import Any

from PIL import Image
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

from bitnas.images.picture import check_size

_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)


def register() -> None:
    for syntax in (*_JPEG, *_JPEG_LS, *_JPEG_2000):
        get_decoder(syntax).add_plugin(__name__, (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    return True


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    # A frame can claim to be far larger than the header, whose size is the one that was checked.
    room: Any = bytearray(2 * runner.rows * runner.columns * runner.samples_per_pixel)
    if runner.transfer_syntax in _JPEG_LS:
        values = imagecodecs.jpegls_decode(frame, out=room)
    elif runner.transfer_syntax in _JPEG_2000:
        check_size(*Image.open(io.BytesIO(frame), formats=["JPEG2000"]).size)
        values = imagecodecs.jpeg2k_decode(frame)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:  # The same space in and out, as pydicom converts colours itself.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space, out=room)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return bytes(values.tobytes())
