import io
import sys
from dataclasses import replace

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from bitnas.images import picture as picture_module
from bitnas.images import preprocessing
from bitnas.images.decoding import read_header
from bitnas.images.preprocessing import ImageError, Preprocessing, preprocess
from bitnas.images.ranges import with_ranges
from tests.data.pictures import dicom, encode, picture

IMAGE = picture(0, (90, 70))
GREY = np.asarray(IMAGE)
TWELVE = np.rint(GREY * (4095 / 255)).astype(np.uint16)
SIXTEEN = GREY.astype(np.uint16) * 257
DEEP_COLOUR = np.dstack([SIXTEEN] * 3)
RULE = Preprocessing(10, 12, 1)


def turned(file_format, image=IMAGE, **options):
    exif = Image.Exif()
    exif[274] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), file_format, exif=exif, **options)


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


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
    "tiff with statistics": encode(SIXTEEN, "TIFF", tiffinfo={280: 900, 281: 40000}),
    "signed 8-bit tiff": tiff((GREY.astype(int) - 128).astype(np.int8)),
    "white-is-zero tiff": tiff(65535 - SIXTEEN, photometric="miniswhite"),
    "float16": tiff((GREY / 255).astype(np.float16)),
    "float64": tiff(GREY / 255, compression="lzw", byteorder=">"),
    "8 bits as floats": encode(IMAGE.convert("F"), "TIFF"),
    "16-bit colour png": imagecodecs.png_encode(DEEP_COLOUR),
    "16-bit ink on nothing": imagecodecs.png_encode(np.dstack([0 * SIXTEEN, 65535 - SIXTEEN])),
    "16-bit planar tiff": tiff(np.stack([SIXTEEN] * 3), photometric="rgb", planarconfig=2),
    "16-bit tiff with infrared": tiff(
        np.dstack([DEEP_COLOUR, SIXTEEN]), photometric="rgb", extrasamples=["unspecified"]
    ),
    "jpeg 2000": encode(IMAGE, "JPEG2000"),
    "12-bit jpeg 2000": imagecodecs.jpeg2k_encode(TWELVE, bitspersample=12),
    "16-bit colour jpeg 2000": imagecodecs.jpeg2k_encode(DEEP_COLOUR, codecformat="j2k"),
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
        (dicom(np.dstack([GREY] * 3), 8, "RGB", Rows=0), RULE, "cannot be decoded"),
        (tiff(GREY / 255).replace(b"\0\1\4\0", b"\0\7\4\0", 1), RULE, "is damaged"),
        (tiff(GREY / 127.5 - 1), RULE, "states no range"),
        (encode(SIXTEEN), Preprocessing(8, 8, 1, (0, 4095)), "states no range"),
        (b"P5 13000 13000 255\n", RULE, f"{picture_module.MAX_PIXELS:,} pixels"),
        (b"P5 90000 90000 255\n", RULE, f"{picture_module.MAX_PIXELS:,} pixels"),
    ],
    ids=range(14),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_unusable_image_is_refused_with_the_reason(content, rule, reason):
    with pytest.raises(ImageError, match=reason):
        preprocess(content, rule)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_image_is_turned_as_an_ordinary_one(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    expected = preprocess(encode(IMAGE, exif=exif), RULE)
    tagged = tiff(DEEP_COLOUR, photometric="rgb", extratags=[(274, "H", 1, orientation)])
    for content in (encode(SIXTEEN, exif=exif), tagged):
        assert np.array_equal(preprocess(content, RULE), expected)


def heic(image, **options):
    file = io.BytesIO()
    pillow_heif.encode(image.mode, image.size, image.tobytes(), file, **options)
    return file.getvalue()


def test_phones_formats_are_read_upright():
    on_its_side = Image.open(io.BytesIO(turned("PNG", IMAGE.convert("RGB"))))
    for content in (
        turned("AVIF", quality=95),
        heic(on_its_side, quality=95, exif=on_its_side.info["exif"]),
    ):
        gaps = preprocess(content, RULE).astype(int) - preprocess(encode(IMAGE), RULE)
        assert np.abs(gaps).max() <= 2
        assert read_header(content).width == IMAGE.width


def test_heic_without_its_decoder_names_the_extra(monkeypatch):
    content = heic(IMAGE)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"bitnas\[heic\]"):
        preprocess(content, RULE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_last_bytes_but_not_its_picture(options):
    jpeg = encode(picture(1, (400, 300), "RGB"), "JPEG", quality=90, **options)
    whole = preprocess(jpeg, RULE)
    for lost in (1, 2):
        assert np.array_equal(preprocess(jpeg[:-lost], RULE), whole)
    assert np.mean(preprocess(jpeg[:-20], RULE) != whole) < 0.05
    for kept in (0.1, 0.3, 0.5, 0.7, 0.9):
        with pytest.raises(ImageError, match="truncated"):
            preprocess(jpeg[: int(kept * len(jpeg))], RULE)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_working_in_bands_gives_pillows_own_resize(mode, monkeypatch):
    monkeypatch.setattr(preprocessing, "_BAND_PIXELS", 2000)
    rng = np.random.default_rng(0)
    for _ in range(8):
        height, width = rng.integers(1, 300, 2)
        noise = Image.fromarray(rng.integers(0, 256, (height, width, 4), np.uint8))
        image = (noise if "A" in mode else noise.convert("RGB")).convert(mode)
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        expected = flat.convert("RGB").resize((12, 10), Image.Resampling.BILINEAR, reducing_gap=2.0)
        assert np.array_equal(
            preprocess(encode(image, "TIFF"), replace(RULE, channels=3)), expected
        )


def learn(arrays):
    return with_ranges(RULE, [read_header(tiff(values)) for values in arrays])


def with_hot(values, rows, columns, level=65535):
    values = values.copy()
    values[rows, columns] = level
    return values


def test_hot_pixels_and_a_stray_file_do_not_move_the_range():
    hot = with_hot(TWELVE, 5, 5)
    cluster = with_hot(TWELVE, slice(3), slice(3))
    for arrays in ([hot] * 9, [*[TWELVE] * 9, cluster], [*[TWELVE] * 9, SIXTEEN]):
        assert learn(arrays).value_range == (0, 4095)
    assert learn([with_hot(GREY / 255, 5, 5, -1e9)]).float_range == (0, 1)
    gaps = preprocess(encode(hot), learn([hot])).astype(int) - preprocess(encode(IMAGE), RULE)
    assert np.abs(gaps).max() <= 4


def test_small_bright_spots_are_signal():
    spots = with_hot(TWELVE // 32, slice(2), slice(2), 60000)
    assert learn([spots, TWELVE // 32] * 5).value_range == (0, 65535)


def test_an_image_on_a_smaller_scale_is_refused_unless_training_had_such():
    bright = learn([SIXTEEN] * 9 + [TWELVE])
    for values in (TWELVE, with_hot(TWELVE, 5, 5), GREY.astype(np.uint16)):
        with pytest.raises(ImageError, match="0 to 65535 is expected"):
            preprocess(encode(values), bright)
    with pytest.raises(ImageError, match="0 to 255 is expected"):
        preprocess(tiff(GREY / 255), learn([GREY / 1.01]))
    assert preprocess(encode(SIXTEEN // 6), bright).any()
    assert not preprocess(encode(SIXTEEN * 0), bright).any()
    assert preprocess(encode(TWELVE), learn([SIXTEEN, TWELVE] * 5)).any()


def test_ten_bit_colour_keeps_its_low_bits():
    colour = picture(0, (90, 70), "RGB")
    ten = np.rint(np.asarray(colour) * (1023 / 255)).astype(np.uint16)
    ppm = b"P6 90 70 65535\n" + ten.astype(">u2").tobytes()
    for content in (imagecodecs.png_encode(ten), tiff(ten, photometric="rgb"), ppm):
        rule = with_ranges(replace(RULE, channels=3), [read_header(content)])
        assert np.array_equal(preprocess(content, rule), preprocess(encode(colour), rule))


def test_a_model_of_the_first_release_sees_what_it_was_trained_on():
    first = Preprocessing.from_record({"height": 10, "width": 12, "channels": 1})
    as_then = [
        (encode(TWELVE, "TIFF", tiffinfo={281: 4095}), GREY),
        (imagecodecs.png_encode(np.dstack([TWELVE] * 3)), (TWELVE >> 8).astype(np.uint8)),
        (SAME_PICTURE["signed 8-bit tiff"], GREY ^ 128),
        (dicom(GREY, 8, PresentationLUTShape="INVERSE"), GREY),
    ]
    refused_then = [(SAME_PICTURE[kind], GREY) for kind in ("float64", "12-bit jpeg 2000")]
    for content, grey in as_then + refused_then:
        assert np.array_equal(preprocess(content, first), preprocess(encode(grey), RULE))
