import json

import numpy as np
import pytest

import bitnas
from bitnas.coordinator.threshold import set_threshold
from bitnas.errors import UserError
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE, OutOfFold
from bitnas.tracking.provenance import Provenance
from tests.model.test_evidence import held_out
from tests.tracking.tools import add_version, open_run, run_here


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return open_run()


def test_the_same_networks_are_registered_at_another_operating_point(run, capsys):
    folds, test = held_out(400, 0), held_out(400, 1)
    ids = [str(row) for row in range(800)]
    stored = OutOfFold(
        ["negative", "positive"],
        ids,
        folds.labels,
        folds.groups,
        folds.probabilities,
        np.zeros(800),
        [],
    )
    record = Provenance([], [], ids, test.labels, test.probabilities, test.groups)
    add_version(run, "one", record, {OUT_OF_FOLD_FILE: stored.to_bytes()}, threshold=0.73)

    assert run_here("threshold", "xray", "--min-recall", "0.97", "--json") == 0
    safe = json.loads(capsys.readouterr().out)
    assert (safe["model"], safe["champion"], safe["recall_assured"]) == ("xray/2", False, True)
    old, new = bitnas.load("xray"), bitnas.load("xray/2")
    assert (new.card.threshold, new.card.min_recall) == (safe["threshold"], 0.97)
    found = np.mean(test.probabilities[test.labels == 1] >= new.card.threshold)
    assert safe["test"]["test_recall"] == pytest.approx(found)
    assert 0.97 <= found < 1
    image = np.full((16, 16), 77, np.uint8)
    (before,), (after,) = old.predict(image), new.predict(image)
    assert before.probability == after.probability
    assert (before.label, after.label) == ("negative", "positive")

    assert set_threshold("xray", 0.97).model == "xray/2"
    quiet = set_threshold("xray/2", 0.6)
    assert quiet.evaluation.metrics["specificity"].value > 0.9
    assert bitnas.promote("xray/2", metric="recall").champion == 2


def test_what_has_no_threshold_or_nothing_to_set_it_by_is_explained(run):
    add_version(run, "old")
    add_version(run, "many", classes=("a", "b", "c"))
    bitnas.load("xray").export("file.onnx")
    for model, recall, message in (
        ("xray/1", 0.9, "no out-of-fold predictions"),
        ("xray/2", 0.9, "needs a positive class"),
        ("file.onnx", 0.9, "not a registered version"),
        ("xray/1", 95, "--min-recall 95"),
    ):
        with pytest.raises(UserError, match=message):
            set_threshold(model, recall)
