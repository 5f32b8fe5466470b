import io

import numpy as np
import pytest
from PIL import Image

from bitnas.images import picture as picture_module
from bitnas.images.decoding import read_header
from bitnas.images.preprocessing import ImageError, Preprocessing, preprocess
from tests.data.pictures import dicom, encode, picture

IMAGE = picture(0, (90, 70))
GREY = np.asarray(IMAGE)
TWELVE = np.rint(GREY * (4095 / 255)).astype(np.uint16)
SIXTEEN = GREY.astype(np.uint16) * 257
RULE = Preprocessing(10, 12, 1)


def turned(file_format, image=IMAGE, **options):
    exif = Image.Exif()
    exif[274] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), file_format, exif=exif, **options)


def pgm(values, maximum):
    return b"P5 90 70 %d\n" % maximum + values.astype(">u2").tobytes()


SAME_PICTURE = {
    "bmp": encode(IMAGE, "BMP"),
    "tiff": encode(IMAGE, "TIFF", compression="tiff_lzw"),
    "gif": encode(IMAGE, "GIF"),
    "pgm": encode(IMAGE, "PPM"),
    "webp": encode(IMAGE, "WEBP", lossless=True),
    "rgb": encode(IMAGE.convert("RGB")),
    "rgba": encode(IMAGE.convert("RGBA")),
    "palette": encode(IMAGE.convert("P")),
    "ink on nothing": encode(np.dstack([0 * GREY, 255 - GREY])),
    "cmyk": encode(IMAGE.convert("CMYK"), "TIFF"),
    "16-bit png": encode(SIXTEEN),
    "16-bit big-endian tiff": encode(SIXTEEN.astype(">u2"), "TIFF"),
    "16-bit pgm": pgm(SIXTEEN, 65535),
    "12-bit pgm": pgm(TWELVE, 4095),
    "12-bit tagged tiff": encode(TWELVE, "TIFF", tiffinfo={281: 4095}),
    "float": encode((GREY / 255).astype(np.float32), "TIFF"),
    "turned png": turned("PNG"),
    "turned tiff": turned("TIFF"),
    "turned 16-bit tiff": turned("TIFF", Image.fromarray(SIXTEEN)),
    "turned webp": turned("WEBP", lossless=True),
    "damaged exif": encode(IMAGE, exif=b"Exif\0\0garbage"),
    "dicom 8": dicom(GREY, 8),
    "dicom blank rescale": dicom(GREY, 8, RescaleSlope=None, RescaleIntercept=None),
    "dicom 12": dicom(TWELVE, 12),
    "dicom 16": dicom(SIXTEEN, 16),
    "dicom rgb": dicom(np.dstack([GREY] * 3), 8, "RGB"),
    "dicom inverted": dicom(4095 - TWELVE, 12, "MONOCHROME1"),
    "dicom window": dicom(
        GREY.astype(np.int16) * 2 + 500,
        16,
        RescaleSlope=2,
        RescaleIntercept=-1024,
        WindowCenter=[486.5, 0],
        WindowWidth=[1021, 10],
    ),
}


@pytest.mark.parametrize("kind", SAME_PICTURE)
def test_every_lossless_form_of_a_picture_gives_the_same_input(kind):
    expected = np.asarray(IMAGE.resize((12, 10), Image.Resampling.BILINEAR, reducing_gap=2.0))
    for channels in (1, 3):
        result = preprocess(SAME_PICTURE[kind], Preprocessing(10, 12, channels))
        assert np.array_equal(result, np.dstack([expected] * channels))
    header = read_header(SAME_PICTURE[kind])
    assert (header.width, header.height) == IMAGE.size


def test_a_large_jpeg_and_its_lossless_copy_agree():
    jpeg = encode(picture(1, (900, 700), "RGB"), "JPEG")
    copy = encode(Image.open(io.BytesIO(jpeg)), "BMP")
    assert np.array_equal(preprocess(jpeg, RULE), preprocess(copy, RULE))


def test_one_bit_images_are_smoothed_like_grey_ones():
    bits = IMAGE.convert("1")
    assert np.array_equal(
        preprocess(encode(bits), RULE), preprocess(encode(bits.convert("L")), RULE)
    )


def test_the_range_is_the_datasets_so_a_dark_image_stays_dark():
    rule = Preprocessing(10, 12, 1, (0, 4095))
    assert np.array_equal(preprocess(encode(TWELVE), rule), preprocess(encode(IMAGE), rule))
    assert preprocess(encode(TWELVE // 8), rule).max() <= 32


@pytest.mark.parametrize(
    ("content", "rule", "reason"),
    [
        (b"", RULE, "is empty"),
        (b"hello", RULE, "is not a PNG"),
        (encode(IMAGE, "JPEG")[:-200], RULE, "truncated"),
        (dicom(GREY, 8)[:-200], RULE, "cannot be decoded"),
        (dicom(np.stack([GREY] * 2), 8), RULE, "2 frames"),
        (encode(IMAGE, "TIFF", save_all=True, append_images=[IMAGE]), RULE, "several pages"),
        (encode(np.full((9, 9), np.nan, np.float32), "TIFF"), RULE, "not numbers"),
        (encode(TWELVE), RULE, "states no range"),
        (encode(IMAGE.convert("F"), "TIFF"), RULE, "states no range"),
        (encode(SIXTEEN), Preprocessing(8, 8, 1, (0, 4095)), "states no range"),
        (b"P5 13000 13000 255\n", RULE, f"{picture_module.MAX_PIXELS:,} pixels"),
        (b"P5 90000 90000 255\n", RULE, f"{picture_module.MAX_PIXELS:,} pixels"),
    ],
    ids=range(12),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_unusable_image_is_refused_with_the_reason(content, rule, reason):
    with pytest.raises(ImageError, match=reason):
        preprocess(content, rule)
