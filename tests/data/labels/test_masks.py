import pytest
from PIL import Image, ImageDraw, ImageOps

from bitnas.data.labels.discovery import read_source
from bitnas.settings import DataSettings
from tests.data.pictures import picture, put


def mask(n, ink=255):
    image = Image.new("L", (96, 96))
    ImageDraw.Draw(image).ellipse((n, n, n + 30, n + 40), ink)
    return image


def found(root, **options):
    source = read_source(root, DataSettings(**options))
    return len(source.samples), len(source.left_out.get("Segmentation masks", []))


@pytest.mark.parametrize(
    "place",
    [
        "{}/{}.png",
        "{}/{}_mask.jpg",
        "{}/{}-m.bmp",
        "{}/GT/{}.png",
        "ground_truth/{}/m{}.png",
        "{}/lung/{}.png",
        "{}/m_{}.png",
    ],
)
def test_masks_are_left_out_wherever_they_are(tmp_path, place):
    for n in range(8):
        label = ("good", "dent")[n % 2]
        put(tmp_path / label / f"{n}.jpg", picture(n, (96, 96)))
        put(tmp_path / place.format(label, n), mask(n, 255 * (n % 2)))
    assert found(tmp_path) == (8, 8)
    rows = "".join(f"{n},{n % 2}\n" for n in range(8))
    assert found(tmp_path, labels=put(tmp_path / "t.csv", f"id,label\n{rows}")) == (8, 8)


@pytest.mark.parametrize("classes", [("mask", "no_mask"), ("label", "plain")])
def test_photos_of_masks_and_drawings_are_kept(tmp_path, classes):
    for n in range(8):
        put(tmp_path / classes[n % 2] / f"{n}.png", mask(n) if "label" in classes else n)
    assert found(tmp_path, positive=classes[0]) == (8, 0)


def test_black_frames_are_a_class_and_white_masks_are_not(tmp_path):
    for n in range(4):
        put(tmp_path / "part_images" / f"{n}.png", picture(n, (96, 96)))
        put(tmp_path / "empty_images" / f"{n}.png", mask(n, 0))
        put(tmp_path / "masks" / f"m{n}.png", ImageOps.invert(mask(n)))
    assert found(tmp_path) == (8, 4)


@pytest.mark.parametrize("name", ["mask", "shipping_label"])
def test_a_class_of_drawings_on_white_is_kept_beside_photos(tmp_path, name):
    for n in range(4):
        put(tmp_path / name / f"d{n}.png", ImageOps.invert(mask(n)))
        put(tmp_path / "box" / f"{n}.png", picture(n, (96, 96)))
    assert found(tmp_path) == (8, 0)
