import csv
import json
import shutil
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, f1_score

import bitnas
from bitnas.coordinator.evaluation import evaluate_model
from bitnas.data.copies.fingerprints import fingerprints
from bitnas.data.prepare import prepare
from bitnas.errors import UserError
from bitnas.settings import DataSettings
from bitnas.tracking.provenance import Provenance
from tests.data.pictures import photograph, put
from tests.support import write_class_folders
from tests.tracking.tools import add_version, open_run, run_here, write_levels

PLAIN = DataSettings()
BY_PATIENT = DataSettings(group_pattern=r"_(\d{3})")  # Ten images a patient.


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_class_folders(Path("data"), per_class=50)


def train_on(data, settings=PLAIN):
    """Register a model as if a search had trained it on `data`."""
    dataset = prepare(data, settings, state=Path("mlruns").resolve(), name=None)
    seen = dataset.development
    groups = [*chain(*seen.group_ids)]
    prints = fingerprints(seen.wave_signs, seen.groups)
    record = Provenance(seen.image_ids, groups, [], [], [], [], fingerprints=prints)
    add_version(open_run(), provenance=record)
    return dataset


def test_on_the_searchs_own_data_only_its_test_images_are_scored(data):
    dataset = train_on(data)
    scored = evaluate_model("xray", data, PLAIN)
    assert sorted(scored.names) == sorted(dataset.test.names)
    assert scored.left_out == len(dataset.development.names)

    predictions = bitnas.load("xray").predict([data / name for name in scored.names])
    truth = [name.startswith("positive") for name in scored.names]
    assert scored.labels.tolist() == truth
    assert scored.probabilities.tolist() == [each.probability for each in predictions]
    expected = f1_score(truth, [each.label == "positive" for each in predictions])
    assert scored.evaluation.metrics["f1"].value == pytest.approx(expected)


def test_a_resized_copy_of_a_training_image_is_known_without_its_original():
    for n in range(20):
        label, photo = ("negative", "positive")[n % 2], photograph(n)
        put(Path("old", label, f"{n}.png"), photo)
        put(Path("new", label, f"copy{n}.jpg"), photo.resize((70, 70)))
        put(Path("new", label, f"fresh{n}.jpg"), photograph(100 + n))
    train_on(Path("old"), DataSettings(test_fraction=0))
    shutil.rmtree("old")
    shutil.rmtree("mlruns/datasets")
    scored = evaluate_model("xray", Path("new"), PLAIN)
    assert (scored.left_out, sum("fresh" in name for name in scored.names)) == (20, 20)


def test_a_training_image_is_known_under_another_name_and_format(data):
    seen = train_on(data).development
    new = write_class_folders(Path("new"), per_class=5, seed=1)
    Image.open(data / seen.names[0]).save(new / "negative/renamed.bmp")
    scored = evaluate_model("xray", new, PLAIN)
    assert (len(scored.names), scored.left_out) == (10, 1)
    assert "negative/renamed.bmp" not in scored.names


def test_new_images_of_a_trained_group_are_left_out(data):
    dataset = train_on(data, BY_PATIENT)
    new = write_class_folders(Path("new"), per_class=60, seed=1)
    patients = lambda names: {name[-8:-5] for name in names}  # noqa: E731
    scored = evaluate_model("xray", new, BY_PATIENT)
    assert patients(scored.names) == patients(dataset.test.names) | {"010", "011"}
    assert "--group-pattern" not in " ".join(scored.scope)
    assert "--group-pattern" in " ".join(evaluate_model("xray", new, PLAIN).scope)


def test_the_datas_own_test_split_is_what_gets_scored(data):
    train_on(data)
    write_class_folders(Path("split/train"), per_class=8, seed=1)
    write_class_folders(Path("split/test"), per_class=3, seed=2)
    scored = evaluate_model("xray", Path("split"), PLAIN)
    assert "all 6 images in the test split of split" in scored.scope[0]


def test_nothing_left_to_score_is_an_error(data):
    dataset = train_on(data)
    for name in dataset.test.names:
        (data / name).unlink()
    with pytest.raises(UserError, match=r"no images to score.*xray/1 trained on"):
        evaluate_model("xray", data, PLAIN)


def test_positive_renames_the_models_class_but_cannot_swap_its_classes(data):
    train_on(data)
    expected = evaluate_model("xray", data, PLAIN).evaluation
    with pytest.raises(UserError, match="xray/1 detects positive"):
        evaluate_model("xray", data, DataSettings(positive="Negative"))
    (data / "positive").rename(data / "square")
    assert evaluate_model("xray", data, DataSettings(positive="square")).evaluation == expected


def test_an_exported_file_is_scored_with_a_warning(data):
    train_on(data)
    bitnas.load("xray").export("exported.onnx")
    scored = evaluate_model("exported.onnx", data, PLAIN)
    assert len(scored.names) == 100
    assert "no record of its training images" in scored.scope[-1]


def test_the_command_takes_labels_and_prints_json(data, capsys):
    train_on(data)
    new = write_class_folders(Path("new"), per_class=10, seed=1)
    Path("flat").mkdir()
    rows = [f"{Path(shutil.copy(p, 'flat')).name},{p.parent.name}" for p in sorted(new.glob("*/*"))]
    Path("labels.csv").write_text("\n".join(["image,label", *rows[1:]]))

    assert run_here("evaluate", "xray", "flat", "--labels", "labels.csv", "--json") == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert (result["model"], result["images"], result["positives"]) == ("xray/1", 19, 10)
    assert result["f1_low"] < result["f1"] <= result["f1_high"]
    assert "Scored xray/1 on all 19 images in flat" in err
    assert "Skipped 1 that" in err

    assert run_here("evaluate", "xray", "data") == 0
    out, err = capsys.readouterr()
    assert out.startswith("F1 ")
    assert "Left out 80 that it trained on" in err
    assert run_here("evaluate", "nothing", "data") == 2


def test_an_image_in_two_kinds_of_group_is_known_by_either(data):
    rows = [f"{path.relative_to(data)},{path.parent.name},{path.stem}" for path in data.glob("*/*")]
    Path("visits.csv").write_text("\n".join(["image,label,group", *rows]))
    dataset = train_on(data, BY_PATIENT.model_copy(update={"labels": Path("visits.csv")}))
    new = write_class_folders(Path("new"), per_class=60, seed=1)
    scored = evaluate_model("xray", new, BY_PATIENT)
    trained = {name[-8:-5] for name in dataset.development.names}
    assert trained.isdisjoint(name[-8:-5] for name in scored.names)


def test_a_model_searched_without_groups_has_still_seen_its_patients(data):
    trained = prepare(data, DataSettings(test_fraction=0), state=Path.cwd(), name=None).development
    add_version(open_run(), provenance=Provenance(trained.image_ids, [], [], [], [], []))
    shutil.copytree(data, "split/train")
    write_class_folders(Path("split/test"), per_class=60, seed=1)
    scored = bitnas.evaluate("xray", "split", group_pattern=BY_PATIENT.group_pattern)
    assert {name[-8:-5] for name in scored.names} == {"010", "011"}


def test_predictions_and_confusion_counts_cover_every_image(data, capsys):
    add_version(open_run(), min_recall=0.999, threshold=0.8)
    (data / "negative").rename(data / "=good")
    arguments = "evaluate", "xray", "data", "--positive", "positive", "--predictions"
    assert run_here(*arguments, "out/rows.csv", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    rows = list(csv.DictReader(Path("out/rows.csv").read_text().splitlines()))
    truth, called = ([row[column] for row in rows] for column in ("label", "predicted"))
    assert result["confusion"] == confusion_matrix(truth, called).tolist()
    assert sum(row["correct"] == "true" for row in rows) == round(100 * result["accuracy"]) < 100
    assert not any(row["image"].startswith("=") for row in rows)
    (last,) = bitnas.load("xray").predict(data / rows[-1]["image"])
    assert (last.label, last.probability) == (called[-1], np.float32(rows[-1]["probability"]))
    assert "MISSED the required 0.999" in str(bitnas.evaluate("xray", data, positive="positive"))

    assert run_here(*arguments, "rows.png") == 2
    assert run_here(*arguments, "out/rows.csv") == 0
    Path("labels.csv").write_text("image,label\n")
    assert run_here(*arguments, "labels.csv") == 2
    assert Path("labels.csv").read_text() == "image,label\n"


def test_many_classes_are_scored_on_whichever_of_them_the_data_has():
    add_version(open_run(), classes=("dark", "grey", "light", "white"), levels=[30, 90, 150, 220])
    write_levels(Path("new"), {"dark": [30] * 9 + [90] * 3, "light": [150] * 12})
    scored = bitnas.evaluate("xray", "new")
    assert scored.evaluation.metrics["balanced_accuracy"].value == (0.75 + 1) / 2
    assert scored.as_json()["confusion"] == [[9, 3, 0, 0], [0] * 4, [0, 0, 12, 0], [0] * 4]
    assert "None of them is grey, white" in scored.scope[1]

    write_levels(Path("one"), {"grey": [90, 90, 90, 30]})
    assert {k: v.value for k, v in bitnas.evaluate("xray", "one").evaluation.metrics.items()} == {
        "accuracy": 0.75
    }
    assert bitnas.evaluate("xray", "one/grey").labels.tolist() == [1] * 4
    write_levels(Path("new"), {"purple": [10] * 12})
    with pytest.raises(UserError, match="has the class purple"):
        bitnas.evaluate("xray", "new")


def test_each_kind_of_defect_has_its_own_recall():
    add_version(open_run(), classes=("good", "not good"))
    kinds = {"good": [30] * 9 + [150], "crack": [150] * 6 + [30] * 2, "dent": [150] * 5}
    write_levels(Path("new"), kinds)
    by_kind = bitnas.evaluate("xray", "new").evaluation.by_class
    found = {each.name: (each.images, each.recall.value) for each in by_kind}
    assert found == {"crack": (8, 0.75), "dent": (5, 1), "good": (10, 0.9)}
