from pathlib import Path

import pytest

from bitnas.errors import UserError
from bitnas.pipeline.params import dataset_params, fetch_params


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dataset(text):
    return f"datasets: {{scans: {{images: data, labels: data, {text}}}}}"


def test_values_are_read_as_dvc_reads_them():
    text = dataset("prepare: {positive: no, test_fraction: 1e-1}, search: {time: 2m, trials: null}")
    Path("params.yaml").write_text(text)
    settings = dataset_params("scans").settings
    assert (settings.positive, settings.test_fraction, settings.time) == ("no", 0.1, 120)
    assert (settings.name, settings.labels, settings.trials) == ("scans", None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets: [", "cannot be read"),
        ("datasets: [scans]", "datasets must be lines of"),
        ("datasets: {other: {}}", "no 'scans' under `datasets`. It has: other"),
        ("datasets: {scans: {images: data}}", "needs the paths `images` and `labels`"),
        (dataset("search: {trails: 3}"), "datasets.scans.search has no setting 'trails'"),
        (dataset("search: {positive: a}"), "datasets.scans.search has no setting 'positive'"),
        (dataset("search: {time: soon}"), "datasets.scans: .*time 'soon': write a duration"),
    ],
)
def test_a_mistake_names_its_place(text, message):
    Path("params.yaml").write_text(text)
    with pytest.raises(UserError, match=f"params.yaml.*{message}"):
        dataset_params("scans")


def test_a_folder_without_params_is_sent_to_init():
    with pytest.raises(UserError, match="Run `bitnas init`"):
        fetch_params("digits")
