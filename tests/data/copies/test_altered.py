import json

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from bitnas.data.cache.fingerprint import fingerprint, wave_signs
from bitnas.data.copies.fingerprints import fingerprints, recognised
from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings
from tests.data.pictures import encode, photograph, picture, prepared, put

LABELS = "no", "yes"
ALTERATIONS = [
    *(lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose),
    lambda image: image.rotate(20, Image.Resampling.BILINEAR),
    lambda image: image.rotate(-12, Image.Resampling.BILINEAR, fillcolor=255),
    lambda image: image.rotate(0, translate=(11, -7)),
    lambda image: image.crop((12, 3, 90, 85)).resize((120, 120)),
    lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    lambda image: image.point(lambda level: 255 * (level / 255) ** 0.6).transpose(0),
]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def noisy(image, seed, sigma):
    noise = np.random.default_rng(seed).normal(0, sigma, image.size[::-1])
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def group_sizes(data):
    return sorted(np.bincount(prepared(data, test_fraction=0).development.groups).tolist())


def test_each_altered_copy_is_tied_to_its_original_alone(data):
    for n, alter in enumerate(ALTERATIONS):
        put(data / LABELS[n % 2] / f"{n:02}.png", photograph(n))
        put(data / LABELS[n % 2] / f"{n:02}x.jpg", alter(photograph(n)))
    found = prepared(data).audit.near_duplicates
    assert sorted(found, key=lambda names: names[0][-6:]) == [
        [f"{LABELS[n % 2]}/{n:02}{end}" for end in (".png", "x.jpg")] for n in range(13)
    ]


def test_the_rim_of_a_turned_page_does_not_pass_for_other_print(data):
    for n in range(8):
        page = photograph(n).point(lambda level: min(255, 4 * level - 250))
        put(data / LABELS[n % 2] / f"{n}.png", page)
        put(data / LABELS[n % 2] / f"{n}x.png", page.rotate(5 + 3 * n, Image.Resampling.BILINEAR))
    assert group_sizes(data) == [2] * 8


def test_overlapping_windows_of_a_scan_are_one_group(data):
    for scan in range(6):
        whole = photograph(scan, (256, 96))
        for left in range(0, 161, 40):
            put(
                data / LABELS[scan % 2] / f"{scan}_{left}.png", whole.crop((left, 0, left + 96, 96))
            )
    assert group_sizes(data) == [5] * 6


def test_an_augmented_export_is_tied_by_its_names_within_a_class(data):
    for n in range(24):
        put(data / LABELS[n // 12] / f"{n % 4}_jpg.rf.{n:032x}.jpg", n)
    assert group_sizes(data) == [3] * 8


@pytest.mark.parametrize("frames", [13, 30])
@pytest.mark.parametrize("scene", [picture, lambda clip: photograph(clip, (48, 48))])
def test_a_clip_of_any_length_is_one_group(data, scene, frames):
    for n in range(6 * frames):
        put(data / LABELS[n % 2] / f"{n}.png", noisy(scene(n % 6), n, 2))
    assert group_sizes(data) == [frames] * 6


@pytest.mark.parametrize("cameras", [1, 3])
def test_parts_under_fixed_cameras_are_split_one_by_one(data, cameras):
    for n in range(60):
        part = noisy(photograph(n % cameras, (64, 64)), n, 5)
        if n % 2:
            part.paste(0, (n, n * 7 % 56, n + 3, n * 7 % 56 + 8))
        put(data / LABELS[n % 2] / f"{n}.png", part)
    put(data / "yes/mirrored.png", part.transpose(0))
    assert group_sizes(data) == [1] * 59 + [2]
    assert prepared(data).audit.look_alikes == 61


def test_a_recorded_split_that_leaks_keeps_its_test_images(data):
    for n in range(20):
        put(data / LABELS[n % 2] / f"{n}.png", photograph(n // 4 * 2 + n % 2).transpose(n % 4))
    state = data.parent / "state"
    old = prepare(data, DataSettings(), state=state, name="x", first_release=True)
    sides = dict.fromkeys(old.development.image_ids, False) | dict.fromkeys(
        old.test.image_ids, True
    )
    put(state / "splits/x/0.2.json", json.dumps({"version": 1, "in_test": sides}))

    today = prepared(data, name="x")
    assert today.test.names == old.test.names
    dropped = set(old.development.names) - set(today.development.names)
    assert dropped == {leak.name for leak in today.audit.leaks} != set()
    again = prepare(data, DataSettings(), state=state, name="x", first_release=True)
    assert again.digest == old.digest


def test_the_first_releases_view_of_deep_images_keeps_its_faults(data):
    for n in range(10):
        values = np.uint16(picture(n)) * 16
        values[0, 0] = 65535 * (n == 0)
        put(data / LABELS[n % 2] / f"{n}.png", encode(values))
    colour = np.uint16(picture(10, mode="RGB")) * 16
    put(data / "no/colour.png", cv2.imencode(".png", colour)[1].tobytes())
    settings, state = DataSettings(test_fraction=0), data.parent / "state"
    today, old = (
        prepare(data, settings, state=state, name=None, first_release=view)
        for view in (False, True)
    )
    assert today.preprocessing.value_range == (0, 4095)
    # The digest that 0.1.0 gave, and so the key of its search.
    assert old.digest == "b90fe71b335c408b9da65eb41d9014ef"


def test_held_out_images_have_no_say_in_size_colour_or_range(data):
    for n in range(10):
        put(data / "train" / LABELS[n % 2] / f"{n}.png", encode(np.uint16(picture(n)) * 3))
    alone = prepared(data, name="x", test_fraction=0.01)
    record = data.parent / "state/splits/x/0.01.json"
    for n in range(20, 40):
        put(data / "train" / LABELS[n % 2] / f"{n}.png", picture(n, (90, 30), "RGB"))
    put(data / "train/no/bright.png", encode(np.uint16(picture(99)) * 7))
    added = prepared(data, test_fraction=0).development.image_ids
    sides = dict.fromkeys(added, True) | json.loads(record.read_text())["in_test"]
    put(record, json.dumps({"version": 1, "in_test": sides}))

    dataset = prepared(data, name="x", test_fraction=0.01)
    assert len(dataset.test.names) == 23
    assert dataset.preprocessing == alone.preprocessing
    assert dataset.development.path == alone.development.path


def signs_of(images):
    return [wave_signs(fingerprint(image)[1]).hex() for image in images]


def test_a_fingerprint_knows_a_copy_but_not_the_next_part_under_the_same_camera():
    parts = [noisy(photograph(0), n, 6) for n in range(60)]
    trained = fingerprints(signs_of([photograph(1), *parts[:30]]), np.arange(31))
    new = [photograph(1).transpose(3).resize((50, 50)), photograph(2), *parts[30:]]
    assert np.flatnonzero(recognised(signs_of(new), trained)).tolist() == [0]


def test_a_fingerprint_tells_no_waves_sign():
    (signs,) = signs_of([photograph(0)])
    flips = np.random.default_rng(0).random(128) < 0.5
    other = np.frombuffer(bytes.fromhex(signs), np.uint8) ^ np.packbits([*flips, *flips[::-1]])
    assert len(fingerprints([signs, other.tobytes().hex()], np.zeros(2, int))[0]) == 1
