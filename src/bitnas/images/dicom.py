"""DICOM's rescale, window and photometric rules. Imported only when such a file is met."""

import io

import numpy as np
import pydicom
from pydicom.pixels import processing

from bitnas.images.picture import DeepPicture, ImageError, check_size

# What anonymisers leave behind. Taking one for a patient would make the dataset a single group.
_PLACEHOLDER_IDS = {"anonymous", "anonymized", "anonymised", "anon", "unknown", "none", "removed"}


def read_dicom(content: bytes) -> tuple[DeepPicture, str]:
    """The picture, and the patient's ID ("" if there is none)."""
    file = pydicom.dcmread(io.BytesIO(content))
    if "Rows" not in file:
        raise ImageError("is a DICOM file that holds no image")
    check_size(file.Columns, file.Rows)
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise ImageError(f"holds {file.NumberOfFrames} frames; save each as its own image")
    patient = str(file.get("PatientID") or "").strip()
    return _picture(file), "" if patient.lower() in _PLACEHOLDER_IDS else patient


def _picture(file: pydicom.Dataset) -> DeepPicture:
    stored = file.pixel_array
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = processing.apply_color_lut(stored, file)[..., :3]
        return DeepPicture(colours, (0, np.iinfo(colours.dtype).max))
    if stored.ndim == 3:
        return DeepPicture(stored, (0, 2**file.BitsStored - 1))

    inverted = file.PhotometricInterpretation == "MONOCHROME1"
    for tag in ("RescaleSlope", "RescaleIntercept"):
        if file.get(tag) is None:  # pydicom would multiply by a blank one.
            file.pop(tag, None)
    values = processing.apply_modality_lut(stored, file)
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        with np.errstate(over="ignore"):
            black, white = processing.apply_windowing(np.array([-np.inf, np.inf]), file)
            values = processing.apply_windowing(values, file)
    elif file.get("VOILUTSequence"):
        black, white = 0, 2 ** file.VOILUTSequence[0].LUTDescriptor[2] - 1
        values = processing.apply_voi(values.astype(np.int64), file)
    elif stored.dtype.kind != "f" and file.BitsStored < 16:
        lowest = -(2 ** (file.BitsStored - 1)) if file.PixelRepresentation else 0
        ends = np.array([lowest, lowest + 2**file.BitsStored - 1])
        black, white = sorted(processing.apply_modality_lut(ends, file))
    else:  # 16 bits stored is the container's size, which says nothing of the range in use.
        return DeepPicture(values, None, stored.dtype.kind == "f", inverted)
    return DeepPicture(values, (float(black), float(white)), inverted=inverted)
