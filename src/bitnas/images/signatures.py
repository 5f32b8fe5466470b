"""A file's format, told from its first bytes."""

import re

SIGNATURE_LENGTH = 132

# With no preamble, a DICOM file opens with a low tag of group 2 or 8, and its type or length.
_BARE_DICOM = re.compile(
    rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x20][A-Z]{2}|DICM\x02\0", re.DOTALL
)
_PNG, _JPEG = b"\x89PNG", b"\xff\xd8\xff"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_HEIF = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1|avif)", re.DOTALL)


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM" or bool(_BARE_DICOM.match(content))


def is_tiff(content: bytes) -> bool:
    return content.startswith(_TIFF)


def is_heif(content: bytes) -> bool:
    """HEIC, or AVIF, which shares its container."""
    return bool(_HEIF.match(content))


def is_lossy(content: bytes) -> bool:
    return content.startswith((_JPEG, b"RIFF", *_JPEG_2000)) or is_heif(content)


def looks_like_image(start: bytes) -> bool:
    """For a file with no suffix. `start` is its first `SIGNATURE_LENGTH` bytes."""
    known = start.startswith((_PNG, _JPEG, *_TIFF, *_JPEG_2000)) or start[8:12] == b"WEBP"
    return known or is_dicom(start) or is_heif(start)
