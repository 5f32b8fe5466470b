import io
import json
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata

import mlflow
import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow.cli import gc
from PIL import Image

import bitnas
from bitnas.errors import BitnasError, UserError
from bitnas.tracking.database import path_of_file_uri
from bitnas.tracking.judged import versions_judged
from bitnas.tracking.loading import load_with_provenance
from bitnas.tracking.origin import Origin
from bitnas.tracking.registry import Registered
from tests.fixtures.first_release import ARCHIVE
from tests.tracking.tools import DATA, add_version, open_run, run_here


def test_only_the_first_version_becomes_champion_and_a_key_registers_once():
    run = open_run()
    assert add_version(run) == add_version(run) == Registered(1, champion=True)
    assert add_version(run, "two") == add_version(run, "two") == Registered(2, champion=False)
    version = run.store.client.get_model_version("xray", "2")
    assert (version.run_id, version.description) == (run.run_id, "Tells positive from negative.")
    expected = {"dvc_hash": DATA.dvc_hash, "data_digest": DATA.digest}
    shown = {"test_f1": "0.875", "parameters": "2527938", "latency_ms": "35.8123"}
    assert version.tags.items() >= (expected | shown).items()


def test_stock_mlflow_runs_the_champion(monkeypatch):
    run = open_run()
    add_version(run)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", run.store.uri)
    Image.new("L", (20, 20), 80).save(png := io.BytesIO(), "PNG")
    model = mlflow.pyfunc.load_model("models:/xray@champion")
    answer = model.predict(pd.DataFrame({"image": [png.getvalue()]}))
    assert mlflow.pyfunc.load_model(f"runs:/{run.run_id}/model").metadata.signature
    assert answer["label"].tolist() == ["positive"]
    assert answer["probability"][0] == pytest.approx(0.8808, abs=1e-4)


def test_an_interrupted_registration_is_finished_by_the_rerun(project):
    run = open_run()
    (project / "mlruns/artifacts/xray/models").write_text("in the way of the upload")
    with pytest.raises(BitnasError):
        add_version(run)
    with pytest.raises(UserError, match="has no versions"):
        bitnas.load("xray")
    (project / "mlruns/artifacts/xray/models").unlink()
    assert add_version(run) == Registered(1, champion=True)

    # As after a kill between creating the version and naming it champion.
    run.store.client.delete_registered_model_alias("xray", "champion")
    assert add_version(run) == Registered(1, champion=True)


def test_deleted_versions_and_models_do_not_wedge_the_name():
    run = open_run()
    add_version(run)
    run.store.client.delete_model_version("xray", "1")
    with pytest.raises(UserError, match="has no versions"):
        bitnas.load("xray/1")
    assert add_version(run) == Registered(2, champion=True)
    run.store.client.delete_registered_model("xray")
    assert add_version(run, threshold=0.25) == Registered(1, champion=True)
    assert bitnas.load("xray").card.threshold == 0.25


def test_versions_outlive_their_runs_and_mlflow_gc(project, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project, filter="data")
    run = open_run()
    add_version(run, threshold=0.25)
    run.end("FINISHED")
    client = run.store.client
    for name in ("xray", "digits"):
        client.delete_experiment(client.get_experiment_by_name(name).experiment_id)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", run.store.uri)
    collected = CliRunner().invoke(gc, ["--backend-store-uri", run.store.uri])
    assert f"{run.run_id} has been permanently deleted" in collected.output
    assert not list(project.glob("mlruns/artifacts/*/*/artifacts/*"))

    for model in ("xray/1", "digits/1", "digits/2"):
        assert load_with_provenance(model).provenance is not None
        assert mlflow.pyfunc.load_model(f"models:/{model}").metadata.signature
    again = add_version(Origin.of_version(run.store, "xray", 1), "another threshold")
    assert client.get_model_version("xray", again.version).tags["dvc_hash"] == DATA.dvc_hash


def test_a_folder_with_an_escape_serves_bitnas_and_stock_mlflow(tmp_path, monkeypatch):
    (folder := tmp_path / "my%20scans").mkdir()
    monkeypatch.chdir(folder)
    run = open_run()
    add_version(run, threshold=0.25)
    add_version(run, "two", threshold=0.75)
    assert bitnas.load("xray/2").card.threshold == 0.75
    monkeypatch.setenv("MLFLOW_TRACKING_URI", run.store.uri)
    (copy := tmp_path / "copy").mkdir()
    assert mlflow.pyfunc.load_model("models:/xray/1", dst_path=str(copy)).metadata.signature


def test_lost_files_come_back_only_under_their_own_number(project):
    run = open_run()
    add_version(run, threshold=0.25)
    shutil.rmtree(project / "mlruns/artifacts")
    assert add_version(run, threshold=0.25) == Registered(1, champion=True)
    assert bitnas.load("xray").card.threshold == 0.25
    shutil.rmtree(project / "mlruns/artifacts")
    for _ in range(2):
        assert add_version(run, threshold=0.75) == Registered(2, champion=True)
    with pytest.raises(UserError, match=r"files are gone.*`bitnas versions xray/1`"):
        bitnas.load("xray/1")
    assert versions_judged("xray", [1, 2], ["an image"]) == 1  # The second had no test split.


def test_versions_are_listed_whichever_release_made_them(project, capsys):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project, filter="data")
    add_version(open_run("digits"))
    assert run_here("versions", "digits", "--json") == 0
    listed = json.loads(capsys.readouterr().out)
    assert [each["aliases"] for each in listed] == [["champion"], [], []]
    stored = json.loads((project / "results/digits/metrics.json").read_text())
    assert listed[1]["test_f1"] == pytest.approx(stored["test_f1"], abs=1e-5)
    assert (listed[2]["test_f1"], listed[2]["dvc_hash"]) == (0.875, DATA.dvc_hash)

    assert run_here("versions", "digits") == 0
    rows = capsys.readouterr().out.splitlines()
    assert f"{stored['test_f1']:.3f} (" in rows[2] and "2,527,938   35.8 ms" in rows[3]
    assert run_here("versions", "digits/3") == 0
    assert "Command: bitnas search 'ward 7 scans.zip'" in capsys.readouterr().out
    assert [run_here("versions", name) for name in ("digits/4", "it's", "digits@x", "")] == [2] * 4
    assert run_here("--version") == 0
    assert capsys.readouterr().out == f"bitnas {metadata.version('bitnas')}\n"


def test_every_way_to_name_a_model(project, capfd):
    run = open_run()
    add_version(run, threshold=0.25)
    add_version(run, "two", threshold=0.75)
    run.store.client.set_registered_model_alias("xray", "staging", "2")
    source = run.store.client.get_model_version("xray", "2").source
    folder = path_of_file_uri(source)
    (project / "xray").mkdir()  # The data folder often has the model's name.
    shutil.copy(folder / "model.onnx", "exported.onnx")
    (project / "cut.onnx").write_bytes((folder / "model.onnx").read_bytes()[:100])

    by_run = f"runs:/{run.run_id}/model"
    (first,) = run.store.client.search_logged_models(["1"], "name = 'model'")
    for model in (by_run, first.model_uri):
        assert bitnas.load(model).card.threshold == 0.25
    assert not (project / "mlflow.db").exists()  # MLflow's default store
    for model in ("xray", "xray/1", "xray@champion", "models:/xray@champion", "models:/xray/1"):
        assert load_with_provenance(model).title == "xray/1"
        assert bitnas.load(model).card.threshold == 0.25
    second = ["xray/2", "xray@staging", "models:/xray/latest", source, str(folder), folder.as_uri()]
    for model in second:
        stored = load_with_provenance(model)
        assert stored.classifier.card.threshold == 0.75
        assert stored.provenance is not None
    assert bitnas.load(project / "exported.onnx").card.threshold == 0.75
    assert load_with_provenance("exported.onnx").provenance is None
    assert capfd.readouterr() == ("", "")

    for model, message in {
        "xrays": "no model called 'xrays'. The registered models are: xray",
        "it's": 'no model called "it\'s"',
        "xray/3": "no version 3. Its versions are: 1, 2",
        "xray@best": "has no alias 'best'",
        "gone.onnx": "no file gone.onnx",
        "cut.onnx": r"^cut\.onnx: The model is damaged[^\[]*$",
        "a/b/c": "is not a model",
        "": "is not a model",
        f"runs:/{'0' * 32}/model": "has nothing at",
    }.items():
        with pytest.raises(UserError, match=message):
            bitnas.load(model)

    record = json.loads((folder / "provenance.json").read_text())
    (folder / "provenance.json").write_text(json.dumps(record | {"format": 3}))
    with pytest.raises(UserError, match="newer bitnas"):
        load_with_provenance("xray/2")
    shutil.rmtree(folder)
    with pytest.raises(UserError, match="files are gone"):
        bitnas.load("xray/2")


def test_looking_for_a_model_creates_no_store(project):
    with pytest.raises(UserError, match="folder where you ran"):
        bitnas.load("xray")
    assert list(project.iterdir()) == []


def test_loading_imports_nothing_heavy():
    add_version(open_run())
    script = "import sys, bitnas; bitnas.load('xray'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onnxruntime" in modules
    assert not {"mlflow", "torch", "sqlalchemy", "pandas"} & set(modules)
