"""What the first release stored still opens, whole. tests/fixtures/first_release.py made it."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

import bitnas
from bitnas.cli import main
from bitnas.coordinator.evaluation import evaluate_model
from bitnas.coordinator.explanation import explain
from bitnas.coordinator.promotion import promote
from bitnas.settings import DataSettings
from tests.fixtures.first_release import ARCHIVE, finished_trials, write_digits

# How today's bitnas names the stored searches. The finished one has seed 0, the killed one seed 1.
STORED_SEARCH = {"positive": "odd", "trials": 6, "epochs": 8, "max_params": 2000, "workers": 1}
STORED_SEARCH["pretrained"] = "none"  # as the changelog says
MODELS = ("digits/1", "digits/2", "exported.onnx")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    write_digits(folder / "digits")
    return folder


@pytest.fixture
def expected(unpacked, tmp_path, monkeypatch):
    """What the first release answered. The test runs in its own copy of the project."""
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / "project"))
    return json.loads(Path("expected.json").read_text())


def run_stage(verb, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["bitnas", "stage", verb, "digits"])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert not stopped.value.code


def assert_predicts(model, stored):
    images, labels, probabilities = zip(*stored["predictions"], strict=True)
    found = bitnas.load(model).predict("digits")
    assert [(each.image, each.label) for each in found] == list(zip(images, labels, strict=True))
    assert [each.probability for each in found] == pytest.approx(probabilities, abs=1e-5)


def assert_holds(found, stored):
    """Keys may be added, but those that were there keep their values."""
    assert {key: found[key] for key in stored} == pytest.approx(stored, abs=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_predicts_and_scores_the_same(expected, model):
    assert_predicts(model, expected[model])
    scored = evaluate_model(model, Path("digits"), DataSettings())
    assert sorted(scored.names) == expected[model]["scored"]
    assert_holds(scored.evaluation.flat("test_"), expected[model]["metrics"])


def test_a_registered_model_exports(expected):
    bitnas.load("digits/1").export("again.onnx")
    assert_predicts("again.onnx", expected["digits/1"])


@pytest.mark.parametrize("data", [None, Path("digits")])
def test_the_better_version_is_promoted_and_rolled_back(expected, data):
    assert promote("digits", data=data).champion == 2
    assert_predicts("digits", expected["digits/2"])
    assert promote("digits", version=1, data=data).champion == 2
    assert promote("digits", rollback=True).champion == 1


def test_the_pipeline_goes_on_from_its_result(expected, monkeypatch):
    metrics = Path("results", "digits", "metrics.json")
    stored = json.loads(metrics.read_text())
    metrics.unlink()
    run_stage("evaluate", monkeypatch)
    assert_holds(json.loads(metrics.read_text()), stored)
    run_stage("promote", monkeypatch)
    assert_predicts("digits", expected["digits/2"])


def test_a_finished_search_returns_its_result(expected):
    result = bitnas.search("digits", seed=0, **STORED_SEARCH)
    assert_holds(result.test, expected["result"].pop("test"))
    assert {field: getattr(result, field) for field in expected["result"]} == expected["result"]
    assert result.report.is_file()


def test_a_killed_search_resumes_on_the_recorded_split(expected):
    studies, killed = Path("mlruns", "studies", "digits"), expected["killed"]
    before = finished_trials(studies)
    assert len(before[killed["folder"]]) == killed["finished"]

    result = bitnas.search("digits", seed=1, **STORED_SEARCH)

    after = finished_trials(studies)
    assert after.keys() == before.keys()
    assert all(trial in after[killed["folder"]] for trial in before[killed["folder"]])
    assert len(after[killed["folder"]]) == result.trials == STORED_SEARCH["trials"]
    assert result.version == 3
    scored = evaluate_model("digits/3", Path("digits"), DataSettings())
    assert sorted(scored.names) == expected["digits/2"]["scored"]


def test_a_stored_version_has_heat_maps(expected):
    image = min(Path("digits").rglob("*.png"))
    (drawn,) = explain("digits/1", [image], None, None, print)
    assert drawn.prediction == bitnas.load("digits/1").predict(image)[0]
    assert drawn.file.parent == Path("mlruns/heat_maps/digits-1").absolute()
