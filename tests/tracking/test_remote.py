"""Against a real `mlflow server` on loopback."""

import os
import shutil
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import mlflow
import numpy as np
import pytest

import bitnas
from bitnas.errors import BitnasError, UserError
from bitnas.storage import digest
from bitnas.tracking.listing import list_versions
from bitnas.tracking.loading import load_with_provenance
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.store import Store
from tests.servers import MlflowServer, s3_store
from tests.support import write_class_folders
from tests.tracking.tools import add_version, children, open_run, run_here, trial


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def server(_server):
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=_server.url):
        yield _server


def test_every_command_works_and_nothing_private_is_sent(server, project, capfd):
    run = open_run()
    assert run.store.remote
    run.log_trial(trial(0))
    run.log_trial(trial(1, error=f"OSError: cannot read '{project}/my ward/p.png'"))
    add_version(run, threshold=0.25)
    add_version(run, "two", threshold=0.75)
    run.end("FINISHED")
    assert capfd.readouterr() == ("", "")
    assert children(run)[1].data.tags["error"] == "OSError: cannot read [path left out]"

    assert bitnas.load("xray").card.threshold == 0.25
    assert run_here("promote", "xray") == 1
    assert run_here("promote", "xray", "--force") == 0
    assert bitnas.load("models:/xray@champion").card.threshold == 0.75
    assert run_here("promote", "xray", "--rollback") == 0
    assert bitnas.load("xray").card.threshold == 0.25
    assert mlflow.pyfunc.load_model("models:/xray@champion").metadata.signature
    for model in ("nothing", "xray/3", "it's"):
        with pytest.raises(UserError):
            bitnas.load(model)
    capfd.readouterr()
    assert run_here("ui") == 0
    assert capfd.readouterr().out.startswith(f"{server.url}/#/experiments/1/runs?")

    assert not list(project.rglob("*.db")) + list(project.rglob("*.onnx"))
    received = b"".join(path.read_bytes() for path in server.folder.rglob("*") if path.is_file())
    assert b"trial 0001" in received
    for private in ("ward 7", "my ward", "p.png", str(project), str(Path(bitnas.__file__).parent)):
        assert private.encode() not in received
    assert run.store.client.get_run(run.run_id).data.params == {"seed": "0"}


def test_groups_reach_the_server_encrypted_and_only_the_key_makes_a_fair_test(server, project):
    patient = digest("group", "patient 17")
    images, labels = [f"image {n}" for n in range(60)], np.arange(60) % 2
    seen = Provenance(["x"], [patient], images, labels, labels * 1.0, np.arange(60))
    seen.image_groups = {"x": [patient]}
    run = open_run("sealed")
    for key in ("one", "two"):
        add_version(run, key, seen)
    (key_file,) = project.glob("mlruns/splits/sealed/*.key")
    received = b"".join(path.read_bytes() for path in server.folder.rglob("*") if path.is_file())
    assert patient.encode() not in received and key_file.read_bytes() not in received

    write_class_folders(project / "new", per_class=3)
    assert load_with_provenance("sealed").provenance.trained_group_ids == [patient]
    assert bitnas.promote("sealed", dry_run=True).outcome == "promoted"
    assert bitnas.evaluate("sealed", "new").fair
    assert list_versions("sealed")[0].command == "bitnas search 'ward 7 scans.zip'"

    key_file.unlink()
    for data in (None, "new"):
        assert bitnas.promote("sealed", data=data).outcome == "incomparable"
    scored = bitnas.evaluate("sealed", "new")
    assert not scored.fair and "not a fair test" in " ".join(scored.scope)
    assert list_versions("sealed")[0].command == "bitnas search DATA"


@pytest.mark.skipif(not shutil.which("rclone"), reason="rclone is not installed")
def test_an_s3_store_is_proved_before_training_and_then_holds_the_model(
    server, tmp_path, monkeypatch
):
    server.client().create_experiment("in_s3", "s3://bucket/runs")
    (tmp_path / "s3/bucket").mkdir(parents=True)
    with s3_store(tmp_path / "s3"):
        with monkeypatch.context() as patched, pytest.raises(UserError, match="needs boto3"):
            patched.setitem(sys.modules, "boto3", None)
            open_run("in_s3")
        run = open_run("in_s3")
        add_version(run, threshold=0.25)
        assert bitnas.load("in_s3").card.threshold == 0.25
        (graph,) = tmp_path.glob("s3/bucket/runs/models/*/artifacts/model.onnx")
        assert graph.stat().st_size

        server.client().create_experiment("no_bucket", "s3://absent/runs")
        with pytest.raises(BitnasError, match="s3://absent, which cannot be used"):
            open_run("no_bucket")


def test_a_deleted_experiment_frees_its_name(server):
    first = open_run("deleted")
    first.store.client.delete_experiment(
        first.store.client.get_experiment_by_name("deleted").experiment_id
    )
    assert open_run("deleted").run_id != first.run_id


def test_a_server_that_goes_down_and_comes_back_loses_nothing(server, caplog):
    patient = open_run("outage", store=Store.open(patience=300))
    impatient = open_run("outage", key="second", store=Store.open(patience=0.5))
    interrupted = open_run("outage", key="third")
    for number in range(6):
        patient.log_trial(trial(number))
    while not children(patient):
        time.sleep(0.01)
    server.kill()
    try:
        for number in range(6, 12):
            patient.log_trial(trial(number))
        impatient.log_trial(trial(0))
        with pytest.raises(BitnasError, match=f"{server.url} did not answer.*same command again"):
            impatient.end("FINISHED")
        interrupted.log_trial(trial(0))
        interrupted.end("KILLED")  # Returns although nothing can be written.
    finally:
        server.start()
    patient.end("FINISHED")
    found = [(c.info.run_name, c.info.status, len(c.data.metrics)) for c in children(patient)]
    assert found == [(f"trial {number:04}", "FINISHED", 2) for number in range(12)]
    assert "does not answer" in caplog.text
    assert children(interrupted) == []  # A stopped search must not write behind its rerun's back.


@pytest.mark.parametrize("status, message", [(503, "did not answer"), (401, "401")])
def test_a_gateway_error_is_retried_and_a_refusal_is_not(status, message):
    requests = []

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{gateway.server_port}"
        with (
            patch.dict(os.environ, MLFLOW_TRACKING_URI=url),
            pytest.raises(BitnasError, match=message) as failure,
        ):
            open_run(store=Store.open(patience=2))
        gateway.shutdown()
    assert (sum("get-by-name" in path for path in requests) > 1) == (status == 503)
    assert "hunter2" not in str(failure.value)
