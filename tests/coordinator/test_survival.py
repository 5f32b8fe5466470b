"""Real processes, stopped in every way."""

import json
import os
import resource
import shlex
import signal
import sys

import httpx
import pytest

import bitnas
from tests.searches import (
    Running,
    all_runs,
    check_whole,
    finished_trials,
    is_alive,
    journals,
    local_client,
)
from tests.servers import MlflowServer
from tests.support import free_port
from tests.tracking.tools import run_here

SEARCH = shlex.split("search data --pretrained none --trials 8 --epochs 3 --workers 1 --json")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


@pytest.fixture(autouse=True)
def _own_signal_handlers():
    """A search that is run in this process replaces them."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def has_finished(project, count):
    return lambda: len(finished_trials(project, "data")) >= count


def test_kill_9_in_every_phase_changes_nothing(project, search):
    moments = [
        lambda run: run.wait_until(lambda: any(project.glob("mlruns/datasets/*"))),
        lambda run: run.wait_until(has_finished(project, 3)),
        lambda run: run.wait_for("Refitting"),
        lambda run: run.wait_until(lambda: any(project.glob("mlruns/artifacts/**/model.onnx"))),
    ]
    for reach in moments:
        with Running(*SEARCH, cwd=project) as run:
            reach(run)
            run.kill()
        for journal in journals(project, "data"):
            with journal.open("a") as file:
                file.write('{"op_code": 4, "half a li')
    result = search(trials=8, epochs=3)
    check_whole(project, "data", trials=8)

    unbroken = search(trials=8, epochs=3, name="unbroken")
    assert result.test == unbroken.test
    assert bitnas.load("data").graph == bitnas.load("unbroken").graph


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_search_and_keeps_the_time_that_was_left(project, search, capsys, stop):
    endless = shlex.split("search data --pretrained none --time 1h --epochs 2 --workers 1")
    with Running(*endless, cwd=project, start_new_session=True) as run:
        run.wait_until(has_finished(project, 1))
        workers = run.workers()
        os.killpg(run.process.pid, stop)
        run.finish(expect=128 + stop)
    assert "same command again to resume" in run.messages
    assert not any(map(is_alive, workers))
    assert "RUNNING" not in [run.info.status for run in all_runs(local_client(project), "data")]

    (state_file,) = project.glob("mlruns/studies/data/*/state.json")
    state = json.loads(state_file.read_text())
    assert state["spent"] > 0
    state_file.write_text(json.dumps(state | {"spent": 3599}))
    before = finished_trials(project, "data")
    assert run_here(*endless) == 0
    assert "Resuming" in capsys.readouterr().err
    after = finished_trials(project, "data")
    assert after[: len(before)] == before
    assert len(after) <= len(before) + 1
    check_whole(project, "data", trials=len(after))


def test_a_killed_worker_costs_only_its_trial_and_a_full_disk_stops_clearly(project, search):
    def errors():
        return [trial["error"] for trial in finished_trials(project, "data")]

    with Running(*SEARCH, cwd=project) as run:
        run.wait_until(has_finished(project, 1))
        run.workers()[-1].kill()  # after the process that it was forked from
        run.wait_until(lambda: any(errors()[:-1]))  # Its successor has finished a trial.
        # From here on no file can grow, as on a full disk.
        run.process.rlimit(resource.RLIMIT_FSIZE, (100, 100))
        run.finish(expect=1)
    assert "the disk is full" in run.messages
    search(trials=8, epochs=3)
    check_whole(project, "data", trials=8)
    (error,) = filter(None, errors())
    assert "worker process died" in error


def test_two_searches_share_a_folder_with_the_ui_but_one_search_runs_once(project, search, capsys):
    port = free_port()
    with (
        Running("ui", "--port", port, cwd=project) as ui,
        Running(*SEARCH, cwd=project) as first,
    ):
        first.wait_for("Searching")
        first.process.suspend()
        assert run_here(*SEARCH) == 2
        assert "already running" in capsys.readouterr().err
        first.process.resume()
        assert run_here(*SEARCH, "--name", "other") == 0
        assert first.finish()["test"] == json.loads(capsys.readouterr().out)["test"]
        assert str(port) in ui.process.stdout.readline()
        api = f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models/search"
        assert len(httpx.get(api).json()["registered_models"]) == 2
        ui.process.terminate()
        ui.process.wait()
    for name in ("data", "other"):
        check_whole(project, name, trials=8)


def test_a_tracking_server_may_go_down_and_gets_no_images_or_names(project, monkeypatch):
    (project / "server").mkdir()
    # A mislabelled image, so that the report has a mistake to show.
    for file in sorted((project / "data" / "positive").iterdir())[:20]:
        file.rename(project / "data" / "negative" / file.name)
    with MlflowServer(project / "server") as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        with Running(*SEARCH, cwd=project) as run:
            run.wait_until(has_finished(project, 1))
            server.kill()
            run.wait_for("does not answer")
            server.start()
            result = run.finish()
        check_whole(project, "data", trials=8, client=server.client())

    assert "s0_0" in (project / result["report"]).read_text()
    assert any(project.glob("server/**/report.html"))
    for file in filter(lambda path: path.is_file(), project.glob("server/**/*")):
        assert b"s0_0" not in file.read_bytes(), file
        assert bytes(project / "data") not in file.read_bytes(), file
