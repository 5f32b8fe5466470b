import json
from dataclasses import replace

import pytest

from bitnas.errors import UserError
from bitnas.pipeline.results import SearchRecord, results_folder
from bitnas.pipeline.scores import write_scores

RECORD = SearchRecord(
    version=1,
    run_id="run",
    trials=2,
    parameters=500,
    best_so_far=[0.5, 0.7],
    classes=["well", "ill"],
    threshold=0.25,
    test_labels=[0, 0, 1, 1],
    test_probabilities=[0.1, 0.5, 0.25, 0.9],
    test_groups=[0, 1, 2, 3],
)


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_metrics_and_plots_use_the_models_own_threshold(tmp_path):
    write_scores(RECORD, tmp_path)
    metrics = read(tmp_path, "metrics")
    assert (metrics["test_f1"], metrics["test_recall"], metrics["test_auc"]) == (0.8, 1, 0.75)
    assert read(tmp_path, "convergence")[-1] == {"trial": 2, "best_f1": 0.7}
    assert read(tmp_path, "confusion")[1] == {"actual": "well", "predicted": "ill"}
    assert {"false_positive_rate": 0, "recall": 0.5} in read(tmp_path, "roc")
    assert {"recall": 1, "precision": 2 / 3} in read(tmp_path, "precision_recall")


def test_more_classes_get_macro_scores_and_micro_averaged_curves(tmp_path):
    answers = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.5, 0.1, 0.4]]
    record = replace(RECORD, classes=[*"abc"], test_labels=[0, 1, 2, 2], test_probabilities=answers)
    write_scores(record, tmp_path)
    assert read(tmp_path, "metrics")["test_f1"] == pytest.approx(7 / 9)
    assert read(tmp_path, "confusion")[3] == {"actual": "c", "predicted": "a"}
    assert {"false_positive_rate": 0, "recall": 0.75} in read(tmp_path, "roc")
    write_scores(replace(record, test_labels=[], test_probabilities=[], test_groups=[]), tmp_path)
    assert read(tmp_path, "confusion") == []


def test_without_a_test_split_every_output_exists_and_holds_no_score(tmp_path):
    write_scores(replace(RECORD, test_labels=[], test_probabilities=[], test_groups=[]), tmp_path)
    assert read(tmp_path, "metrics") == {"trials": 2, "parameters": 500}
    assert [read(tmp_path, name) for name in ("confusion", "roc", "precision_recall")] == [[]] * 3


def test_a_record_comes_back_unless_a_newer_bitnas_wrote_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="dvc repro search@scans"):
        SearchRecord.load("scans")
    RECORD.save("scans")
    assert SearchRecord.load("scans") == RECORD
    (results_folder("scans") / "search.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="newer bitnas"):
        SearchRecord.load("scans")
