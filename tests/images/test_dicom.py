import io
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from bitnas.images.decoding import decode
from bitnas.images.preprocessing import ImageError, Preprocessing, to_eight_bits
from bitnas.images.signatures import looks_like_image
from tests.data.pictures import dicom, picture

GREY = np.asarray(picture(0, (90, 70)))
TWELVE = np.rint(GREY * (4095 / 255)).astype(np.uint16)
BUNDLED = Path(pydicom.__file__).parent / "data" / "test_files"
RAMP = np.arange(256)
WINDOW = {"WindowCenter": 128, "WindowWidth": 256}


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return [dataset]


def lut(descriptor, data):
    (dataset,) = item()
    dataset.add_new("LUTDescriptor", "US", descriptor)
    dataset.add_new("LUTData", "OW" if isinstance(data, bytes) else "US", data)
    return [dataset]


def changed(content, *, without=(), syntax=None, **tags):
    file = pydicom.dcmread(io.BytesIO(content))
    for tag in without:
        del file[tag]
    file.update(tags)
    file.file_meta.TransferSyntaxUID = syntax or file.file_meta.TransferSyntaxUID
    file.save_as(saved := io.BytesIO())
    return saved.getvalue()


def palette(bits, entries):
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, bits]
        tags[f"{colour}PaletteColorLookupTableData"] = entries[::-1].tobytes()
    return dicom(255 - GREY, 8, "PALETTE COLOR", **tags)


def compressed(syntax, frame):
    return changed(dicom(TWELVE, 12), syntax=syntax, PixelData=encapsulate([bytes(frame)]))


def enhanced(group):
    transforms = item(
        PixelValueTransformationSequence=item(RescaleSlope=0.5, RescaleIntercept=-1000),
        FrameVOILUTSequence=item(**WINDOW),
    )
    return dicom(GREY * np.uint16(2) + 2000, 16, **{group: transforms})


def floats(**tags):
    integers = "PixelData", "BitsStored", "HighBit", "PixelRepresentation"
    pixels = (GREY / 255).astype("<f4").tobytes()
    return changed(
        dicom(GREY, 8), without=integers, FloatPixelData=pixels, BitsAllocated=32, **tags
    )


def bare(implicit):
    file = Dataset(pydicom.dcmread(io.BytesIO(dicom(TWELVE, 12))))
    file.preamble, file.file_meta = None, pydicom.FileMetaDataset()
    pydicom.dcmwrite(saved := io.BytesIO(), file, implicit_vr=implicit, little_endian=True)
    return saved.getvalue()


TO_BYTES = np.rint(np.arange(4096) * (255 / 4095))
SAME_PICTURE = {
    "palette of bytes": palette(8, RAMP.astype("u1")),
    "palette padded low": palette(8, RAMP.astype("<u2")),
    "palette of words": palette(16, (RAMP * 257).astype("<u2")),
    "palette of words holding bytes": palette(16, RAMP.astype("<u2")),
    "8-bit voi lut": dicom(TWELVE, 12, VOILUTSequence=lut([4096, 0, 8], [*map(int, TO_BYTES)])),
    "packed voi lut": dicom(
        TWELVE, 12, VOILUTSequence=lut([4096, 0, 8], TO_BYTES.astype("u1").tobytes())
    ),
    "16-bit voi lut": dicom(
        GREY + np.uint16(9), 12, VOILUTSequence=lut([256, 9, 16], (RAMP * 257).tolist())
    ),
    "modality lut": dicom(
        255 - GREY, 8, ModalityLUTSequence=lut([256, 0, 16], RAMP[::-1].tolist()), **WINDOW
    ),
    "shared groups": enhanced("SharedFunctionalGroupsSequence"),
    "per-frame groups": enhanced("PerFrameFunctionalGroupsSequence"),
    "inverse": dicom(255 - GREY, 8, PresentationLUTShape="INVERSE"),
    "inverse said twice": dicom(255 - GREY, 8, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "blank function": dicom(GREY, 8, VOILUTFunction="", **WINDOW),
    "floats": floats(),
    "floats in a window": floats(WindowCenter=0.5, WindowWidth=1),
    "no preamble": dicom(TWELVE, 12)[132:],
    "only the prefix": dicom(TWELVE, 12)[128:],
    "no file meta, implicit": bare(implicit=True),
    "no file meta, explicit": bare(implicit=False),
    "jpeg lossless": compressed(
        uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(TWELVE, lossless=True, bitspersample=12)
    ),
    "jpeg-ls": compressed(uid.JPEGLSLossless, imagecodecs.jpegls_encode(TWELVE)),
}


@pytest.mark.parametrize("kind", SAME_PICTURE)
def test_every_form_gives_the_same_picture(kind):
    image = to_eight_bits(decode(SAME_PICTURE[kind]), Preprocessing(8, 8, 1))
    assert np.array_equal(image.convert("L"), GREY)
    assert looks_like_image(SAME_PICTURE[kind][:132])


@pytest.mark.parametrize(
    ("name", "same", "tolerance"),
    [
        ("MR_small_jpeg_ls_lossless", "MR_small", 0),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle", 0),
        ("SC_rgb_jls_lossy_line", "SC_rgb_rle", 2),
        ("SC_rgb_jls_lossy_sample", "SC_rgb_rle", 2),
    ],
)
def test_compressed_files_of_other_writers_match_their_originals(name, same, tolerance):
    found, expected = (decode((BUNDLED / f"{each}.dcm").read_bytes()) for each in (name, same))
    np.testing.assert_allclose(found.values.astype(float), expected.values, atol=tolerance)


def test_a_damaged_compressed_frame_is_refused():
    with pytest.raises(ImageError, match="cannot be decoded"):
        decode(compressed(uid.JPEGLSLossless, imagecodecs.jpegls_encode(TWELVE)[:500]))
