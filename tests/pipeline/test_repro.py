"""A user's project, through real DVC, a real search and a real registry."""

import json
import shutil
from contextlib import chdir, nullcontext
from dataclasses import replace
from unittest.mock import patch

import pytest
from mlflow import MlflowClient

from bitnas.errors import UserError
from bitnas.model.card import stamp
from bitnas.pipeline import stages
from bitnas.tracking.loading import load, load_with_provenance
from bitnas.tracking.registry import register
from bitnas.tracking.runs import DataRecord, SearchRun
from bitnas.tracking.store import Store
from bitnas.tracking.versions import Versions
from tests.pipeline.tools import dvc, editing, opened, read_yaml, reproduce, run
from tests.support import write_class_folders
from tests.tracking.tools import run_here

STAGES = [f"{verb}@scans" for verb in ("prepare", "search", "evaluate", "promote")]


@pytest.fixture(scope="module", autouse=True)
def _shared_workers(warm_workers):
    with patch("bitnas.engine.resources.start_workers", lambda _: nullcontext(warm_workers)):
        yield


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    run("git", "init", cwd=folder)
    with chdir(folder):
        assert run_here("init", "--name", "scans") == 0
    write_class_folders(folder / "data")
    with editing(folder / "params.yaml") as params:
        params["datasets"]["scans"]["search"].update(trials=2, epochs=1, pretrained="none")
    with opened(folder) as repo:
        repo.add("data")
    assert reproduce(folder) == STAGES
    return folder


@pytest.fixture
def project(reproduced, tmp_path):
    return shutil.copytree(reproduced, tmp_path / "project")


def registry(project):
    uri = f"sqlite:///{project}/mlruns/mlflow.db"
    return MlflowClient(uri, uri)


def push(project, remote):
    with opened(project) as repo:
        with repo.config.edit() as config:
            config["remote"]["store"] = {"url": str(remote)}
            config["core"]["remote"] = "store"
        repo.push()


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".gitignore")
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_dvc_shows_the_score_that_mlflow_holds_and_draws_the_plots(project):
    client = registry(project)
    champion = client.get_model_version_by_alias("scans", "champion")
    logged = client.get_run(champion.run_id).data.metrics
    with opened(project) as repo:
        shown = repo.metrics.show()[""]["data"]
    for name in ("test_f1", "test_auc", "test_f1_low"):
        assert shown["results/scans/metrics.json"]["data"][name] == pytest.approx(logged[name])
    digest = champion.tags["data_digest"]
    assert shown["results/scans/metrics.json"]["data"]["data_digest"] == digest
    assert shown["results/scans/data.json"]["data"]["digest"] == digest
    dvc("plots", "show", cwd=project)
    page = (project / "dvc_plots" / "index.html").read_text()
    for title in ("best validation F1", "test split", "ROC", "precision and recall"):
        assert f"scans: {title}" in page


def test_a_change_makes_stale_only_what_it_touches(project):
    def stale():
        with opened(project) as repo:
            return set(repo.status())

    assert stale() == set()
    with editing(project / "params.yaml") as params:
        params["datasets"]["scans"]["search"]["seed"] = 1
    assert stale() == {"search@scans"}
    with editing(project / "params.yaml") as params:
        params["datasets"]["scans"]["search"]["seed"] = 0
    (project / "data" / "Thumbs.db").write_text("litter")
    assert stale() == set()
    shutil.copy(project / "data/positive/s0_0001.png", project / "data/positive/s0_0003.png")
    assert stale() == {"data.dvc", "prepare@scans", "search@scans"}


def test_push_and_pull_bring_data_and_results_to_a_clone(project, tmp_path, capsys):
    push(project, tmp_path / "remote")
    assert ".bitnas/splits/scans/0.2.json" in run("git", "ls-files", cwd=project)
    run("git", "add", "--all", cwd=project)
    assert ".png" not in run("git", "ls-files", cwd=project)
    assert "mlruns" not in run("git", "ls-files", cwd=project)
    run("git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a", cwd=project)
    clone = tmp_path / "clone"
    run("git", "clone", project, clone, cwd=tmp_path)
    dvc("pull", cwd=clone)
    for folder in ("data", "results", ".bitnas"):
        assert contents(clone / folder) == contents(project / folder)
    with opened(clone) as repo:
        assert not repo.status()
    with chdir(clone):
        assert run_here("stage", "promote", "scans") == 2
    assert "is not scans/1 of this registry" in capsys.readouterr().err
    shutil.rmtree(clone / ".bitnas")
    with chdir(clone), pytest.raises(UserError, match="record of the test split"):
        stages.prepare("scans")


def test_keeping_the_champion_is_no_failure(project, monkeypatch):
    monkeypatch.chdir(project)
    # A champion that detects the other class cannot be displaced, however the search went.
    first = load_with_provenance("scans/1")
    card = replace(first.classifier.card, classes=("positive", "negative"))
    data = DataRecord("other", "0" * 32, "0" * 32, None)
    store = Store.open()
    register(
        SearchRun.open(store, name="scans", key="other", title="other", params={}, data=data),
        key="other",
        graph=stamp(first.classifier.graph, card),
        weights=b"",
        provenance=first.provenance,
        description="",
        metrics={},
    )
    Versions(store, "scans").promote(2, "for the test")
    output = dvc("repro", "--force", "--single-item", "promote@scans", cwd=project)
    assert "scans/2 stays the champion. scans/1 is refused" in output
    assert Versions(store, "scans").champion == 2
    assert load("results/scans/champion/model.onnx").card.classes == card.classes
    verdict = (project / "results/scans/verdict.txt").read_text()
    assert "results/scans/model.onnx is scans/1, not the champion" in verdict


def test_an_experiment_elsewhere_keeps_the_split_and_the_champion(project, monkeypatch):
    monkeypatch.chdir(project)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "a")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "a@b")
    run("git", "add", "--all", cwd=project)
    run("git", "commit", "-m", "a", cwd=project)
    # Without its record, the first search's test images would be cut anew from this larger set.
    write_class_folders(project / "data", per_class=30, seed=1)
    dvc("exp", "run", "--temp", "--name", "more", cwd=project)
    with opened(project) as repo:
        repo.experiments.apply("more")
        assert not repo.status()

    first, second = (load_with_provenance(f"scans/{number}").provenance for number in (1, 2))
    assert set(first.test_image_ids) < set(second.test_image_ids)
    record = json.loads((project / ".bitnas/splits/scans/0.2.json").read_text())["in_test"]
    assert all(record[image] for image in second.test_image_ids)
    assert load("results/scans/model.onnx").graph == load("scans/2").graph
    assert Versions(Store.open(), "scans").champion != 2


def test_a_versions_tag_brings_back_its_exact_data(project, tmp_path):
    client = registry(project)
    version = client.get_model_version("scans", "1")
    tag = version.tags["dvc_hash"]
    assert client.get_run(version.run_id).data.tags["dvc_hash"] == tag
    original = contents(project / "data")
    push(project, tmp_path / "remote")
    write_class_folders(project / "data", per_class=2, seed=1)
    (project / "data/negative/s0_0000.png").unlink()
    with opened(project) as repo:
        repo.reproduce(["data.dvc"])
    assert read_yaml(project / "data.dvc")["outs"][0]["md5"] != tag

    # As docs/pipeline.md says.
    (project / "restored.dvc").write_text(f"outs: [{{md5: {tag}, hash: md5, path: restored}}]")
    dvc("checkout", "restored.dvc", cwd=project)
    assert contents(project / "restored") == original
    for folder in ("restored", ".dvc/cache"):
        shutil.rmtree(project / folder)
    dvc("pull", "restored.dvc", cwd=project)
    assert contents(project / "restored") == original
