import numpy as np
import pytest

import bitnas
from bitnas.data.labels.classes import choose_classes, model_classes
from bitnas.data.prepare import prepare_for_model
from bitnas.data.splits.folds import assign_folds
from bitnas.errors import UserError
from bitnas.settings import DataSettings
from tests.data.pictures import fill, labels_of, prepared

LABELS = ["free", "crack", "hole", "fray"]


@pytest.fixture
def data(tmp_path):
    return fill(tmp_path / "data", "c10", "c2", "c1", count=10)


def test_more_than_two_classes_are_each_a_class(data):
    dataset = prepared(data)
    assert dataset.classes == dataset.kinds == ("c1", "c2", "c10")
    assert all(n.startswith(f"{dataset.classes[y]}/") for n, y in labels_of(dataset).items())
    assert np.bincount(dataset.test.labels).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("options", "names", "labels"),
    [
        ({"negative": "FREE"}, ("free", "not free"), [0, 1, 1, 1]),
        ({"positive": ["hole", "crack"]}, ("not crack or hole", "crack or hole"), [0, 1, 1, 0]),
        ({"positive": LABELS[1:]}, ("free", "crack or fray or hole"), [0, 1, 1, 1]),
        ({"positive": "hole", "negative": "free"}, ("free", "hole"), [0, None, 1, None]),
    ],
)
def test_labels_merge_into_two_classes_that_a_model_recognises(options, names, labels):
    classes = choose_classes(LABELS, DataSettings(**options))
    assert (classes.names, list(map(classes.of, LABELS))) == (names, labels)
    assert list(map(model_classes(LABELS, DataSettings(), names).of, LABELS)) == labels


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (LABELS, {"negative": "good"}, "--negative good is not a class"),
        (LABELS, {"positive": LABELS}, "every class on one side"),
        (LABELS, {"positive": "free", "negative": "Free"}, "both"),
        ([str(n % 38) for n in range(40)], {}, "38 different labels, so these are not classes"),
        ([str(n % 1001) for n in range(5005)], {}, "1,001 classes, and the limit is 1,000"),
    ],
)
def test_impossible_classes_are_refused(labels, options, message):
    with pytest.raises(UserError, match=message):
        choose_classes(labels, DataSettings(**options))


def test_merged_classes_are_split_by_their_kinds(data):
    dataset = prepared(fill(data, "c3", "c4", count=1, start=50), negative="c1")
    assert dataset.kinds == ("c1", "c2", "c3", "c4", "c10")
    assert np.bincount(dataset.test.kinds).tolist() == [2, 2, 0, 0, 2]
    part = dataset.development
    folds = assign_folds(part.labels, part.groups, 4, 0, part.kinds)
    assert np.bincount(folds[part.kinds == 1]).tolist() == [2] * 4


def test_every_class_that_is_too_small_is_named(data):
    with pytest.raises(UserError, match=r"class rare: 2, rarer: 2\..*--exclude"):
        prepared(fill(data, "rare", "rarer", count=2, start=50))


def test_a_model_reads_data_that_lacks_classes_and_names_those_it_lacks(data):
    given = {"state": data.parent / "state", "preprocessing": prepared(data).preprocessing}
    dataset = prepare_for_model(data, DataSettings(), classes=("a", "c2", "c1", "c10"), **given)
    assert np.bincount(dataset.test.labels).tolist() == [0, 10, 10, 10]
    with pytest.raises(UserError, match="has the class c10"):
        prepare_for_model(data, DataSettings(), classes=("a", "c2", "c1"), **given)


def test_python_inspects_with_the_commands_options(data, monkeypatch):
    monkeypatch.chdir(data.parent)
    found = bitnas.inspect("data", positive=["c1", "c2"], sheet="sheet.png")
    assert found.splits["test"] == {"c10": 2, "c1 or c2": 4}
    assert "The model will tell 3 classes apart." in str(bitnas.inspect(data, sheet="sheet.png"))
