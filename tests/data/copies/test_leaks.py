from itertools import chain

import numpy as np
import pytest
from PIL import Image

from bitnas.errors import UserError
from tests.data.pictures import dicom, encode, fill, picture, prepared, put

SPLITS = [f"{split}/{label}" for split in ("train", "val", "test") for label in ("no", "yes")]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_training_copies_of_later_splits_are_dropped_and_reported(data):
    clean = prepared(fill(data, *SPLITS))
    put(data / "train/no/exact.bmp", picture(24).convert("RGB"))
    put(data / "train/no/of_val.png", 12)
    put(data / "train/yes/lossy.jpg", 30)
    put(data / "val/yes/resized.png", picture(31).resize((40, 40)))
    dataset = prepared(data)
    assert dataset.digest == clean.digest
    assert {leak.name: leak.linked_to for leak in dataset.audit.leaks} == {
        "train/no/exact.bmp": "test/no/024.png",
        "train/no/of_val.png": "val/no/012.png",
        "train/yes/lossy.jpg": "test/yes/030.png",
        "val/yes/resized.png": "test/yes/031.png",
    }
    assert "exact.bmp" in "".join(dataset.audit.lines(with_names=True))
    assert ".bmp" not in "".join(dataset.audit.lines(with_names=False))


def test_copies_share_a_group_and_opposite_labels_are_reported(data):
    fill(data, "no", "yes")
    put(data / "yes/again.jpg", 0)
    dataset = prepared(data, test_fraction=0)
    assert dataset.audit.conflicts == [["no/000.png", "yes/again.jpg"]]
    assert dataset.development.groups.tolist() == [*range(12), 0]


def test_copies_are_found_among_many_images(data):
    fill(data, "no", "yes", count=300)
    for seed in range(0, 300, 10):
        put(data / f"no/{seed:03}_copy.jpg", picture(seed).resize((30, 30)))
    assert prepared(data).audit.near_duplicates == [
        [f"no/{seed:03}.png", f"no/{seed:03}_copy.jpg"] for seed in range(0, 300, 10)
    ]


def test_a_small_mark_or_another_colour_makes_a_different_image(data):
    fill(data, "no", "yes")
    marked = picture(0)
    marked.paste(255 - marked.getpixel((9, 9)), (8, 8, 10, 10))
    put(data / "yes/marked.png", marked)
    grey = np.asarray(picture(99)) // 2 + 60
    for name, chroma in (("red", 150), ("green", 106)):
        bands = np.dstack([grey, np.full_like(grey, 128), np.full_like(grey, chroma)])
        put(data / f"yes/{name}.png", Image.frombytes("YCbCr", (24, 24), bands).convert("RGB"))
    assert prepared(data).audit.near_duplicates == []


def test_frames_of_a_fixed_camera_are_not_one_group(data):
    rng = np.random.default_rng(0)
    for n in range(30):
        frame = np.asarray(picture(0)) // 2 + rng.integers(0, 3, (24, 24), dtype=np.uint8)
        put(data / ("no", "yes")[n % 2] / f"{n}.png", encode(frame))
    dataset = prepared(data, test_fraction=0)
    assert (len(set(dataset.development.groups)), dataset.audit.look_alikes) == (30, 30)


@pytest.mark.parametrize("source", ["column", "pattern", "dicom"])
def test_a_group_stays_on_one_side_and_its_name_is_not_kept(data, source):
    names = [f"{('no', 'yes')[n % 2]}/smith{n // 4}_{n}.dcm" for n in range(40)]
    for n, name in enumerate(names):
        patient = f"smith{n // 4}" if source == "dicom" else "same for all"
        put(data / name, dicom(np.asarray(picture(n)), 8, PatientID=patient))
    rows = [f"{name},{n % 2},smith{n // 4}" for n, name in enumerate(names)]
    settings = {
        "column": {"labels": put(data.parent / "l.csv", "\n".join(["image,label,group", *rows]))},
        "pattern": {"group_pattern": r"^(smith\d+)_"},
    }
    dataset = prepared(data, name="x", **settings.get(source, {}))
    assert np.bincount(dataset.test.groups).tolist() == [4, 4]
    assert np.bincount(dataset.development.groups).tolist() == [4] * 8
    assert set(chain(*dataset.test.group_ids)).isdisjoint(chain(*dataset.development.group_ids))
    assert "smith" not in str(dataset.test.group_ids) + str(dataset.audit.lines(with_names=False))
    assert "smith" not in (data.parent / "state/splits/x/0.2.json").read_text()


def test_groups_that_cannot_be_used_say_so(data):
    fill(data, "no", "yes")
    with pytest.raises(UserError, match="matches no file name"):
        prepared(data, group_pattern="patient")
    with pytest.raises(UserError, match="too few independent images"):
        prepared(data, group_pattern="yes")


def test_the_users_test_images_do_not_touch_the_development_part(data):
    for n in range(12):
        values = np.asarray(picture(n)).astype(np.uint16) * 3
        put(data / "train" / ("no", "yes")[n % 2] / f"{n}.png", encode(values))
    before = prepared(fill(data, "test/no", "test/yes", start=20))
    for n in range(40, 70):
        put(data / f"test/YES/{n}.png", picture(n, (90, 30), "RGB"))
    put(data / "test/no/bright.png", encode(np.asarray(picture(99)).astype(np.uint16) * 7))
    after = prepared(data)
    assert (after.preprocessing, after.classes) == (before.preprocessing, before.classes)
    assert after.preprocessing.value_range == (0, 1023)
    assert after.development.path == before.development.path
    assert np.array_equal(after.development.groups, before.development.groups)


def test_stenosis_has_108_distinct_positives(real_data, tmp_path):
    (tmp_path / "s.zip").symlink_to(real_data / "stenosis_antczak.zip")
    audit = prepared(tmp_path / "s.zip").audit
    assert (audit.classes["positive"].images, audit.classes["positive"].distinct) == (122, 108)
    assert (len(audit.leaks), len(audit.near_duplicates)) == (34, 27)  # Many windows overlap.


@pytest.mark.parametrize(
    ("archive", "table", "counts", "near_duplicates"),
    [
        ("stenosis_antczak", "stenosis_antczak", (92, 116), 27),
        ("marmot_formula_patches", "marmot_formulas", (1217, 299), 15),
        ("marmot_table_patches", "marmot_tables", (2123, 530), 25),
    ],
)
def test_benchmark_splits_load_whole(real_data, tmp_path, archive, table, counts, near_duplicates):
    (tmp_path / "a.zip").symlink_to(real_data / f"{archive}.zip")
    dataset = prepared(tmp_path / "a.zip", labels=real_data / f"splits/{table}.csv", image_size=8)
    assert (len(dataset.development.names), len(dataset.test.names)) == counts
    assert len(dataset.audit.near_duplicates) == near_duplicates


@pytest.mark.parametrize(
    ("pattern", "groups", "largest", "ungrouped"),
    [
        (r"person\d+", 4, 3, 12),
        (r"(OLD-)?IM-\d+|person\d+", 8, 3, 0),
        (r"(OLD-)?IM-(\d+)-\d", 4, 3, 12),
        (r"^[^/]+/[^/]+", 8, 3, 0),
    ],
)
def test_a_pattern_groups_what_it_matches_and_names_the_rest(
    data, pattern, groups, largest, ungrouped
):
    for n in range(12):
        put(data / f"yes/day{n // 3}/person{n // 3}_{n}.png", n)
        put(data / f"no/day{n // 3}/{'OLD-' * (n < 9)}IM-{n // 3}-{n}.png", 20 + n)
    audit = prepared(data, group_pattern=pattern).audit
    assert (audit.groups, audit.largest_group, len(audit.ungrouped)) == (groups, largest, ungrouped)
    assert all(f"  {name}" in audit.lines(with_names=True) for name in audit.ungrouped[:10])
    assert ".png" not in str(audit.lines(with_names=False))


def test_a_pattern_with_a_slash_is_about_the_path(data):
    for n in range(20):
        put(data / f"site{n // 4}" / ("no", "yes")[n % 2] / f"{n}.png", n)
    assert prepared(data, group_pattern="^[^/]+").audit.groups == 5
