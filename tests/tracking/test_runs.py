import os
import signal
import sqlite3
import subprocess
from dataclasses import replace
from itertools import count

import pytest

from bitnas.errors import BitnasError
from bitnas.tracking import internals
from bitnas.tracking.origin import commit_with
from bitnas.tracking.runs import experiment_of
from tests.tracking.tools import DATA, Process, children, open_run, trial


def test_a_search_and_its_trials_are_logged():
    run = open_run(params={"seed": 3, "epochs": None})
    for number in range(11):
        run.log_trial(trial(number, error="out of memory in /tmp/x" if number == 4 else None))
    run.end("FINISHED")

    client = run.store.client
    parent = client.get_run(run.run_id)
    assert (parent.info.run_name, parent.info.status) == ("a search", "FINISHED")
    assert parent.data.params == {"seed": "3", "epochs": "None"}
    (used,) = parent.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == (DATA.name, DATA.digest)

    trials = children(run)
    assert [child.info.run_name for child in trials] == [f"trial {n:04}" for n in range(11)]
    assert {each.data.tags["dvc_hash"] for each in [parent, *trials]} == {DATA.dvc_hash}
    assert trials[1].data.params == {"filters": "16", "pool": "False"}
    assert trials[1].info.end_time - trials[1].info.start_time == 2000
    losses = client.get_metric_history(trials[1].info.run_id, "loss")
    assert sorted((point.step, point.value) for point in losses) == [(0, 0.7), (1, 0.5), (2, 0.4)]
    assert (trials[4].info.status, trials[4].data.metrics) == ("FAILED", {})
    assert trials[4].data.tags["error"] == "out of memory in /tmp/x"
    best = client.search_runs([parent.info.experiment_id], order_by=["metrics.f1 DESC"])[0]
    assert (best.info.run_name, best.data.metrics["f1"]) == ("trial 0008", 0.96)


def test_a_key_finds_its_run_again_and_another_starts_a_new_one():
    first = open_run()
    first.end("KILLED")
    status = lambda: first.store.client.get_run(first.run_id).info.status  # noqa: E731
    assert status() == "KILLED"
    assert open_run().run_id == first.run_id
    assert status() == "RUNNING"
    assert len(first.store.client.get_run(first.run_id).inputs.dataset_inputs) == 1
    assert open_run(key="second").run_id != first.run_id
    assert open_run(name="other").run_id != first.run_id


@pytest.mark.parametrize("as_on_a_server", [False, True])
def test_a_kill_at_any_write_loses_and_repeats_no_trial(as_on_a_server):
    """With the client's calls, this is also a kill of the first release, resumed by today's."""
    records = [trial(0), trial(1, error="diverged")]

    def search(writes_allowed=None):
        writes, connect = count(), sqlite3.connect

        def die(statement):
            if statement.startswith(("INSERT", "UPDATE")) and next(writes) == writes_allowed:
                os.kill(os.getpid(), signal.SIGKILL)

        def watched(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(die)
            return connection

        if writes_allowed is not None:
            sqlite3.connect = sqlite3.dbapi2.connect = watched
        run = open_run(key=key)
        if writes_allowed is not None and as_on_a_server:
            run.store.file = None
        for record in records:
            run.log_trial(record)
        run.end("FINISHED")
        return run

    key = "first"
    search().store.client._tracking_client.store.engine.dispose()
    for allowed in count(0, 6):
        key = f"killed{allowed}"
        process = Process(target=search, args=[allowed])
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        run = search()
        found = [(c.info.run_name, c.info.status, len(c.data.params)) for c in children(run)]
        assert found == [("trial 0000", "FINISHED", 2), ("trial 0001", "FAILED", 2)]
        assert len(run.store.client.get_metric_history(children(run)[0].info.run_id, "loss")) == 3
        assert run.store.client.get_run(run.run_id).data.params == {"seed": "0"}
        run.store.client._tracking_client.store.engine.dispose()
    assert allowed > 30


def test_families_may_share_trial_numbers_and_a_replay_adds_nothing():
    records = [replace(trial(0), family=family) for family in ("scratch", "pretrained")]
    for replayed in (records[:1], records, records):
        run = open_run()
        for record in replayed:
            run.log_trial(record)
        run.end("FINISHED")
    found = [(child.info.run_name, child.data.tags["family"]) for child in children(run)]
    assert found == [("pretrained trial 0000", "pretrained"), ("trial 0000", "scratch")]


def test_the_backlog_grows_with_what_cannot_be_written_yet():
    run = open_run()
    assert run.backlog_seconds == 0
    with internals.connect(run.store.file) as other:
        internals.begin_writing(other)
        run.log_trial(trial(0))
        one = run.backlog_seconds
        for number in range(1, 600):
            run.log_trial(trial(number))
        assert run.backlog_seconds == pytest.approx(600 * one) and one > 0
    run.end("FINISHED")
    assert (run.backlog_seconds, len(children(run))) == (0, 600)


def test_finishing_leaves_no_child_running():
    run = open_run()
    experiment = run.store.client.get_run(run.run_id).info.experiment_id
    run.store.client.create_run(experiment, tags={"mlflow.parentRunId": run.run_id, "trial": "7"})
    open_run().end("FINISHED")
    assert [child.info.status for child in children(run)] == ["KILLED"]


def test_a_failed_search_keeps_the_trials_that_say_why():
    run = open_run()
    run.log_trial(trial(0, error="diverged"))
    run.end("FAILED")
    assert run.store.client.get_run(run.run_id).info.status == "FAILED"
    assert [child.data.tags["error"] for child in children(run)] == ["diverged"]


def test_a_summary_logs_only_what_changed(project):
    run = open_run()
    for _ in range(2):
        run.log_summary(metrics={"test_f1": 0.9}, curves={"best": [0.1, 0.5]}, tags={"a": "b"})
    run.log_summary(metrics={"test_f1": 0.8}, curves={"best": [0.1, 0.5, *[0.6] * 1998]})
    (project / "report.html").write_text("<p>")
    run.log_file(project / "report.html")

    client = run.store.client
    data = client.get_run(run.run_id).data
    assert (data.metrics, data.tags["a"]) == ({"test_f1": 0.8, "best": 0.6}, "b")
    assert len(client.get_metric_history(run.run_id, "test_f1")) == 2
    assert len(client.get_metric_history(run.run_id, "best")) == 2000
    assert [file.path for file in client.list_artifacts(run.run_id)] == [
        "command.txt",
        "report.html",
    ]


def test_a_deleted_experiment_frees_its_name_and_stays_deleted():
    client = open_run().store.client
    for _ in range(2):
        deleted = client.get_experiment_by_name("xray").experiment_id
        client.delete_experiment(deleted)
        run = open_run()
        run.log_trial(trial(0))
        run.end("FINISHED")
        experiment = client.get_experiment_by_name("xray")
        assert experiment.tags["mlflow.experimentKind"] == "custom_model_development"
        assert len(client.search_runs([experiment.experiment_id])) == 2
        assert client.get_experiment(deleted).lifecycle_stage == "deleted"


def test_a_run_deleted_during_the_search_stops_it_and_the_rerun_works():
    run = open_run()
    run.store.client.delete_run(run.run_id)
    with pytest.raises(BitnasError, match="deleted"):
        run.log_trial(trial(0))
        run.end("FINISHED")
    again = open_run()
    again.log_trial(trial(0))
    again.end("FINISHED")
    assert again.run_id != run.run_id
    assert len(children(again)) == 1


def test_the_commit_is_recorded_with_whether_the_folder_differs_from_it(project):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    assert open_run().described_commit == "none"
    subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    (project / "dvc.lock").touch()
    assert open_run().tags.items() >= {"git_commit": commit, "git_dirty": "false"}.items()

    (project / ".dvc").mkdir()
    assert open_run().tags["git_dirty"] == "true"  # The commit does not hold this data.
    (project / "data.dvc").write_text(f"outs: [{{md5: {DATA.dvc_hash}}}]")
    subprocess.run([*git, "add", "data.dvc"], check=True)
    subprocess.run([*git, "commit", "-qm", "Add data"], check=True)
    assert open_run().tags["git_dirty"] == "false"
    assert commit_with(DATA.dvc_hash) == open_run().described_commit != commit
    (project / "params.yaml").touch()
    assert (run := open_run()).tags["git_dirty"] == "true"
    assert run.described_commit == f"{run.tags['git_commit']}, with uncommitted changes"


def test_the_next_search_ends_a_killed_one_and_leaves_a_live_one():
    def die():
        run = open_run(key="killed")
        os.kill(os.getpid(), signal.SIGKILL)
        return run

    process = Process(target=die)
    process.start()
    process.join()
    live, last = open_run(key="live"), open_run(key="last")
    found = last.store.client.search_runs([experiment_of(live.store, "xray")])
    statuses = {run.data.tags["bitnas.key"]: run.info.status for run in found}
    assert statuses == {"killed": "KILLED", "live": "RUNNING", "last": "RUNNING"}


def test_only_the_latest_models_trials_are_marked_as_shipped():
    for shipped in ([0, 1], [2, 1]):
        run = open_run()
        for number in range(3):
            run.log_trial(trial(number))
        run.conclude(["Good."], [("scratch", number) for number in shipped])
        run.end("FINISHED")
    marks = [child.data.tags.get("shipped") for child in children(run)]
    assert marks == [None, "in the ensemble", "winner"]
