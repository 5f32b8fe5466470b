"""DICOM's rescale, window and photometric rules. Imported only when such a file is met."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import processing

from bitnas.images.dicom_codecs import register
from bitnas.images.picture import FIRST_DECODING, DeepPicture, ImageError, check_size

# What anonymisers leave behind. Taking one for a patient would make the dataset a single group.
_PLACEHOLDER_IDS = {"anonymous", "anonymized", "anonymised", "anon", "unknown", "none", "removed"}
_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_PIXEL_TRANSFORMS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
_OPTIONAL = ("RescaleSlope", "RescaleIntercept", "VOILUTFunction")
_SYNTAXES = {  # by (implicit, little-endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

register()


def read_dicom(content: bytes, decoding: int) -> tuple[DeepPicture, str]:
    """The picture, and the patient's ID ("" if there is none)."""
    preamble = bytes(128) if content.startswith(b"DICM\x02\0") else b""
    file = pydicom.dcmread(io.BytesIO(preamble + content), force=True)
    if "Rows" not in file:
        raise ImageError("is a DICOM file that holds no image")
    check_size(file.Columns, file.Rows)
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise ImageError(f"holds {file.NumberOfFrames} frames; save each as its own image")
    if not file.file_meta.get("TransferSyntaxUID"):
        implicit, little = map(bool, file.original_encoding)
        file.file_meta.TransferSyntaxUID = _SYNTAXES[implicit, little]
    patient = str(file.get("PatientID") or "").strip()
    picture = _picture(file, as_first=decoding == FIRST_DECODING)
    return picture, "" if patient.lower() in _PLACEHOLDER_IDS else patient


def _picture(file: Dataset, *, as_first: bool) -> DeepPicture:
    """With `as_first`, as models of release 0.1.0 were trained to see it, mistakes included."""
    stored = file.pixel_array
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return _through_palette(stored, file, as_first)
    if stored.ndim == 3:
        return DeepPicture(stored, (0, 2**file.BitsStored - 1))

    is_float = stored.dtype.kind == "f"
    inverted = file.PhotometricInterpretation == "MONOCHROME1"
    for tag in _OPTIONAL:
        if file.get(tag) in (None, ""):  # pydicom would take a blank one for a value.
            file.pop(tag, None)
    if not as_first:
        inverted |= file.get("PresentationLUTShape") == "INVERSE"
        _take_from_functional_groups(file)
    values = _rescaled(stored, file, as_first)
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        black, white = _windowed(np.array([-np.inf, np.inf]), file)
        values = _windowed(values, file)
    elif file.get("VOILUTSequence"):
        descriptor = file.VOILUTSequence[0].LUTDescriptor
        black, white = 0, 2 ** descriptor[2] - 1
        if as_first:
            with suppress(Exception):  # What that release refused is read as it is today.
                values = processing.apply_voi(values.astype(np.int64), file)
                return DeepPicture(values, (black, white), inverted=inverted)
        table = _table(descriptor, file.VOILUTSequence[0].LUTData, file)
        values, white = _look_up(values, descriptor, table), _white(table, descriptor[2])
    elif not is_float and file.BitsStored < 16:
        lowest = -(2 ** (file.BitsStored - 1)) if file.PixelRepresentation else 0
        ends = np.array([lowest, lowest + 2**file.BitsStored - 1])
        black, white = sorted(_rescaled(ends, file, as_first))
    else:  # 16 bits stored is the container's size, which says nothing of the range in use.
        return DeepPicture(values, None, is_float, inverted)
    return DeepPicture(values, (float(black), float(white)), inverted=inverted)


def _take_from_functional_groups(file: Dataset) -> None:
    """Enhanced CT, MR and PET keep the rescale and the window in nested sequences."""
    for groups in filter(None, map(file.get, _FUNCTIONAL_GROUPS)):
        for transform in filter(None, map(groups[0].get, _PIXEL_TRANSFORMS)):
            for element in transform[0]:
                if not element.is_empty:
                    file.add(element)


def _rescaled(stored: NDArray[Any], file: Dataset, as_first: bool) -> NDArray[Any]:
    if as_first or not file.get("ModalityLUTSequence"):
        return processing.apply_modality_lut(stored, file)
    lut = file.ModalityLUTSequence[0]
    return _look_up(stored, lut.LUTDescriptor, _table(lut.LUTDescriptor, lut.LUTData, file))


def _windowed(values: NDArray[Any], file: Dataset) -> NDArray[Any]:
    if "PixelData" not in file:  # Float pixels have neither, and pydicom scales its output by them.
        file.BitsStored, file.PixelRepresentation = 16, 0
    if file.get("VOILUTFunction", "LINEAR") == "LINEAR" and np.ravel(file.WindowWidth)[0] <= 1:
        file.VOILUTFunction = "LINEAR_EXACT"  # LINEAR is for integers, and takes 1 off the width.
    with np.errstate(over="ignore"):
        return processing.apply_windowing(values, file)


def _through_palette(stored: NDArray[Any], file: Dataset, as_first: bool) -> DeepPicture:
    if as_first or "RedPaletteColorLookupTableData" not in file:  # or it is in segments
        colours = processing.apply_color_lut(stored, file)[..., :3]
        return DeepPicture(colours, (0, np.iinfo(colours.dtype).max))
    descriptor = file.RedPaletteColorLookupTableDescriptor
    data = (file.get(f"{name}PaletteColorLookupTableData") for name in ("Red", "Green", "Blue"))
    table = np.stack([_table(descriptor, each, file) for each in data], axis=1)
    return DeepPicture(_look_up(stored, descriptor, table), (0, _white(table, 8)))


def _table(descriptor: list[int], data: Any, file: Dataset) -> NDArray[Any]:
    """A lookup table's entries. Those of 8 bits may be packed, or each padded to 16."""
    count = descriptor[0] or 2**16
    if not isinstance(data, bytes):
        data, word = np.array(data).astype("<u2").tobytes(), "<u2"
    else:
        word = "<u2" if file.original_encoding[1] else ">u2"
    return np.frombuffer(data, word if len(data) >= 2 * count else np.uint8, count)


def _look_up(values: NDArray[Any], descriptor: list[int], table: NDArray[Any]) -> NDArray[Any]:
    # pydicom's index has the type of the entries, so it wraps round in a long table of bytes.
    found: NDArray[Any] = table.take(values.astype(np.int32) - descriptor[1], axis=0, mode="clip")
    return found


def _white(table: NDArray[Any], bits: int) -> int:
    """Writers put entries of 8 bits in either half of a word."""
    return int(2**bits - 1 if int(table.max()) < 2**bits else 2**16 - 1)
