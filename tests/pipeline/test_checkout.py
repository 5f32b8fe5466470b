"""This repository's own pipeline. Only local sources are ever fetched."""

import json
import shutil
import socket

import pytest

from bitnas.data.catalogue.entries import CATALOGUE
from bitnas.pipeline.params import dataset_params, fetch_params, read_params
from bitnas.pipeline.project import template
from tests.pipeline.tools import CHECKOUT, dvc, editing, opened, read_yaml, reproduce, run

VERBS = ("fetch", "prepare", "search", "evaluate", "promote")


@pytest.fixture
def clone(tmp_path):
    (tmp_path / ".dvc").mkdir()
    for name in ("dvc.yaml", "dvc.lock", "params.yaml", ".dvcignore", ".dvc/config"):
        shutil.copy(CHECKOUT / name, tmp_path / name)
    run("git", "init", cwd=tmp_path)
    return tmp_path


def test_the_pipeline_is_the_template_and_reports_to_nobody(clone):
    assert (clone / "dvc.yaml").read_text() == template("dvc.yaml")
    with opened(clone) as repo:
        assert (repo.config["core"]["analytics"], repo.config["core"]["check_update"]) == (0, 0)


def test_every_catalogue_entry_has_sound_parameters_and_all_five_stages(clone):
    names = {*CATALOGUE, "digits"}
    with opened(clone) as repo:
        assert set(read_params()["fetch"]) == names
        for name in names:
            assert fetch_params(name) == (None, None)
            assert dataset_params(name).settings.positive
            planned = repo.stage.collect(f"promote@{name}", with_deps=True)
            assert {stage.name for stage in planned} == {f"{verb}@{name}" for verb in VERBS}


def test_the_lock_holds_the_digits_alone_and_their_data_reproduces(clone):
    locked = read_yaml(CHECKOUT / "dvc.lock")["stages"]
    assert set(locked) == {f"{verb}@digits" for verb in VERBS}
    assert reproduce(clone, "prepare@digits") == ["fetch@digits", "prepare@digits"]
    assert read_yaml(clone / "dvc.lock")["stages"]["fetch@digits"] == locked["fetch@digits"]

    with editing(clone / "params.yaml") as params:
        params["datasets"]["pneumonia"]["prepare"]["image_size"] = 64
        params["fetch"]["pneumonia"]["source"] = "chest_xray.zip"
    with opened(clone) as repo:
        assert not repo.status(["prepare@digits"], with_deps=True)


def test_a_local_archive_stands_in_for_the_publisher(clone, real_data):
    with editing(clone / "params.yaml") as params:
        params["fetch"]["stenosis_antczak"]["source"] = str(real_data / "stenosis_antczak.zip")
    dvc("repro", "prepare@stenosis_antczak", cwd=clone)
    summary = json.loads((clone / "results/stenosis_antczak/data.json").read_text())
    tested = list(clone.glob("published/stenosis_antczak/test/*/*"))
    assert 0.9 * len(tested) <= summary["test"]["images"] <= len(tested)


def test_a_dead_link_says_how_to_use_a_local_archive(clone, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with editing(clone / "params.yaml") as params:
            params["fetch"]["stenosis608"]["source"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        output = dvc("repro", "fetch@stenosis608", cwd=clone, succeeds=False)
    assert "  fetch:\n    stenosis608:\n      source: path/to/archive.zip" in output
    assert not list(clone.glob("published/*")) + list(clone.glob("mlruns/downloads/*"))
