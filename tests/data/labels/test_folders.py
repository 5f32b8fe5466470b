import shutil

import numpy as np
import pytest

from bitnas.data.labels.classes import choose_classes
from bitnas.errors import UserError
from bitnas.settings import DataSettings
from tests.data.pictures import fill, labels_of, picture, prepared, put


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize(
    "folders",
    [
        ["no", "yes"],
        ["test_data/images/no", "test_data/images/yes"],
        ["no/a", "no/b/deep", "yes", "yes/c"],
        ["site1/no", "site1/yes", "site2/no", "site2/yes"],
        ["English/No/Raw", "English/Yes/Raw", "Chinese/no/Raw", "Chinese/yes/Raw"],
    ],
)
def test_the_level_of_folders_that_holds_the_classes_is_found(data, folders):
    labels = labels_of(prepared(fill(data, *folders)))
    assert len(labels) == 6 * len(folders)
    assert labels == {name: int("yes" in name.lower()) for name in labels}


@pytest.mark.parametrize("layout", ["{split}/{label}", "wrap/{label}/{split}"])
@pytest.mark.parametrize("splits", [("train", "val", "test"), ("Training", "VALID", "Test set")])
def test_split_folders_are_honoured(data, layout, splits):
    fill(data, *(layout.format(split=s, label=label) for s in splits for label in ("no", "yes")))
    dataset = prepared(data)
    assert [splits[2] in name for name in dataset.test.names] == [True] * 12
    assert dataset.development.validation.tolist() == [
        splits[1] in name for name in dataset.development.names
    ]
    assert len(dataset.development.names) == 24


@pytest.mark.parametrize("classes", [("invalid", "valid"), ("control", "test"), ("car", "train")])
def test_a_class_can_be_named_like_a_split(data, classes):
    dataset = prepared(fill(data, *classes), positive=classes[1])
    assert dataset.classes == classes
    assert dataset.audit.test_split == "held out"


@pytest.mark.parametrize(
    ("pattern", "classes", "positive"),
    [
        ("{n:03}_{label}.pgm", ("Negative", "Positive"), None),
        ("{label}.{n}.jpg", ("cat", "dog"), "dog"),
        ("img_{label}_{n}.png", ("no_tumor", "tumor"), None),
        ("CXR_{n:04}_{label}.png", ("0", "1"), None),
    ],
)
def test_labels_are_read_from_file_names(data, pattern, classes, positive):
    expected = {pattern.format(n=n, label=classes[n % 2]): n % 2 for n in range(12)}
    for seed, name in enumerate(expected):
        put(data / name, seed)
    put(data / "cameras.csv", "make,model\nA,1")
    dataset = prepared(data, positive=positive)
    assert (labels_of(dataset), dataset.classes) == (expected, classes)


def test_a_labels_file_picks_the_images_and_outranks_folders(data, tmp_path):
    fill(data, "test/yes", "train/no", count=8)
    names = sorted(path.name for path in data.rglob("*.png"))[:14]
    rows = [f"{name},{n % 2},{'test' if n >= 12 else 'train'}" for n, name in enumerate(names)]
    table = put(tmp_path / "l.csv", "\n".join(["image,label,split", *rows]))
    dataset = prepared(data, labels=table)
    assert dataset.test.names == ["train/no/012.png", "train/no/013.png"]
    assert dataset.development.labels.tolist() == [0, 1] * 6
    assert "Not in the labels file, so not used: 2 images." in dataset.audit.lines(with_names=False)


def test_a_zip_is_the_same_dataset_as_its_folder_with_the_table_inside(data, tmp_path):
    fill(data, "batch1", "batch2")
    put(data / "labels.csv", "image,label\n" + "".join(f"{n:03},{n % 2}\n" for n in range(12)))
    folder = prepared(data)
    assert list(dict(sorted(labels_of(folder).items())).values()) == [0, 1] * 6
    for root, base in ((data, "."), (tmp_path, "data")):
        shutil.make_archive(tmp_path / "zipped", "zip", root, base)
        assert prepared(tmp_path / "zipped.zip").digest == folder.digest


@pytest.mark.parametrize(
    ("mode", "scale"), [("L", 1), ("RGB", 1), ("L", 1 / 255), ("RGB", 1 / 255)]
)
def test_medmnist_arrays_keep_their_pixels_and_splits(data, tmp_path, mode, scale):
    images = np.stack([picture(seed, mode=mode) for seed in range(24)])
    arrays = {}
    for split, rows in (("train", np.s_[:12]), ("val", np.s_[12:18]), ("test", np.s_[18:])):
        arrays[f"{split}_images"] = images[rows] * scale
        arrays[f"{split}_labels"] = np.arange(24)[rows, None] % 2
    data.mkdir()
    np.savez_compressed(data / "set.npz", **arrays)
    shutil.make_archive(tmp_path / "zipped", "zip", data)
    for source in (data / "set.npz", tmp_path / "zipped.zip"):
        dataset = prepared(source)
        assert np.array_equal(dataset.development.images.squeeze(), images[:18])
        assert np.array_equal(dataset.test.images.squeeze(), images[18:])
        assert dataset.development.validation.tolist() == [False] * 12 + [True] * 6
        assert dataset.test.labels.tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    "arrays",
    [
        {"weights": np.zeros(3)},
        {"images": np.zeros((4, 8, 8)), "labels": np.zeros(3)},
        {"images": np.zeros((4, 8, 8, 8)), "labels": np.zeros(4)},
        {"images": np.zeros((4, 8, 8)), "labels": np.array([None] * 4)},
    ],
)
def test_other_arrays_are_refused(tmp_path, arrays):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(UserError, match=r"set\.npz (needs|cannot)"):
        prepared(tmp_path / "set.npz")


@pytest.mark.parametrize(
    "pair",
    [("0", "1"), ("-1", "1"), ("NORMAL", "PNEUMONIA"), ("cat", "Yes"), ("uncracked", "cracked")],
)
def test_an_evident_positive_class_is_chosen(pair):
    for labels in (pair, pair[::-1]):
        classes = choose_classes(labels, DataSettings())
        assert classes.names == pair


@pytest.mark.parametrize("labels", [("cat", "dog"), ("1", "2"), ("normal", "other")])
def test_otherwise_the_classes_are_listed(labels):
    with pytest.raises(UserError, match="--positive.*" + ", ".join(labels)):
        choose_classes(labels, DataSettings())


def test_one_class_is_detected_against_the_rest(data):
    dataset = prepared(fill(data, "cat", "dog", "fox"), positive="DOG")
    assert dataset.classes == ("not dog", "dog")
    assert all(label == name.startswith("dog") for name, label in labels_of(dataset).items())


@pytest.mark.parametrize(
    ("folders", "count", "message"),
    [
        (["yes"], 6, "only one class"),
        (["no", "yes"], 3, "too few images of the class no"),
        (["no", "yes", "."], 6, "names no class: 012.png"),
        (["train/no", "train/yes", "test/no"], 6, "test split has no image of the class yes"),
        (["train/no", "train/yes", "val/yes"], 6, "validation split has no image of the class no"),
        (["train/no", "train/yes", "test/odd"], 6, "test split's class odd"),
        (["train/no", "train/yes", "test/no", "test/yes", "new"], 6, "names no class: new/"),
        (["train/no", "test/no", "test/yes"], 6, "only one class"),
    ],
)
def test_data_that_cannot_be_trained_on_says_why(data, folders, count, message):
    with pytest.raises(UserError, match=message):
        prepared(fill(data, *folders, count=count))


@pytest.mark.parametrize(
    "layout", ["xray_{split}/{label}", "Set2018_{split}_Input/{label}", "{split}_{label}"]
)
def test_a_split_is_honoured_as_one_word_of_a_folders_name(data, layout):
    folders = [layout.format(split=s, label=y) for s in ("train", "Test") for y in ("no", "yes")]
    dataset = prepared(fill(data, *folders))
    assert (dataset.classes, dataset.audit.test_split) == (("no", "yes"), "own")
    assert ["Test" in name for name in dataset.test.names] == [True] * 12


def test_a_class_can_hold_a_split_word(data):
    dataset = prepared(fill(data, "test_tube", "train_station"), positive="test_tube")
    assert dataset.classes == ("train_station", "test_tube")


@pytest.mark.parametrize("place", ["{}.csv", "{}/labels.csv"])
def test_each_split_can_have_a_table_and_the_same_file_names(data, place):
    for start, split in ((0, "train"), (50, "test")):
        for n in range(12):
            put(data / split / f"{n}.png", start + n)
        rows = "".join(f"{n},{int(n % 2 == (split == 'train'))}\n" for n in range(12))
        put(data / place.format(split), "id,label\n" + rows)
    dataset = prepared(data)
    assert dataset.test.names == sorted(f"test/{n}.png" for n in range(12))
    labels = labels_of(dataset)
    assert (labels["train/1.png"], labels["test/1.png"]) == (1, 0)

    put(data / place.format("test"), "id\n1\n2\n")
    audit = prepared(data).audit
    assert (audit.test_split, audit.unlisted) == ("held out", dataset.test.names)


def test_a_table_labels_folders_that_are_not_the_classes(data):
    fill(data, "part1", "part2")
    rows = "".join(f"{n:03},{'abc'[n % 3]},{n % 2}\n" for n in range(12))
    put(data / "metadata.csv", "image,diagnosis,target\n" + rows)
    labels = labels_of(prepared(data, positive="1"))
    assert [labels[name] for name in sorted(labels)] == [0, 1] * 6


@pytest.mark.parametrize("pair", [("healthy", "unhealthy"), ("ok", "not ok"), ("good", "nogood")])
def test_the_negation_of_an_evident_negative_is_positive(pair):
    assert choose_classes(pair, DataSettings()).names[1] == pair[1]


def test_unsafe_is_not_taken_for_the_negative_class():
    with pytest.raises(UserError, match="not evident"):
        choose_classes(["safe", "unsafe"], DataSettings())
