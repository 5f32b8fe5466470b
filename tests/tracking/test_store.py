import os
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import PureWindowsPath

import mlflow
import pytest
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import InitialBase, _get_alembic_config
from sqlalchemy import create_engine

import bitnas
from bitnas.errors import BitnasError, UserError
from bitnas.tracking import internals
from bitnas.tracking.database import path_of_file_uri
from bitnas.tracking.store import Store
from tests.support import write_class_folders
from tests.tracking.tools import Process, add_version, children, open_run, run_here, trial


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_leaves_mlflows_global_state_alone():
    before = dict(os.environ)
    uri_was_set = mlflow.is_tracking_uri_set()
    run = open_run()
    add_version(run)
    run.end("FINISHED")
    assert mlflow.active_run() is None
    assert mlflow.is_tracking_uri_set() == uri_was_set
    assert {name for name in os.environ.keys() - before if "MLFLOW" in name} == set()


def test_processes_that_start_at_once_share_one_store_and_one_experiment():
    def search(key):
        run = open_run(key=key)
        run.log_trial(trial(0))
        run.end("FINISHED")

    processes = [Process(target=search, args=[f"key{index}"]) for index in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    client = Store.open().client
    runs = client.search_runs([client.get_experiment_by_name("xray").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 6


def test_a_kill_during_creation_leaves_no_half_store(project, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def die_before_publishing():
        os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        Store.open()

    process = Process(target=die_before_publishing)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert not (project / "mlruns/mlflow.db").exists()
    assert add_version(open_run()).version == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("old_name, new_name", [("a b%41?c#é", "new"), ("old", "C# 100% 'y?z=1")])
def test_a_copied_folder_never_touches_its_old_place(tmp_path, monkeypatch, old_name, new_name):
    old, new = tmp_path / old_name, tmp_path / new_name
    old.mkdir()
    monkeypatch.chdir(old)
    first = open_run()
    add_version(first, threshold=0.25)
    first.end("KILLED")
    shutil.copytree(old, new)
    shutil.rmtree(old / "mlruns/artifacts")
    before = files_of(old)

    monkeypatch.chdir(new)
    unread = files_of(new)
    assert bitnas.load("xray").card.threshold == 0.25
    assert files_of(new) == unread

    resumed = open_run()
    assert resumed.run_id == first.run_id
    add_version(resumed, key="two", threshold=0.75)
    resumed.end("FINISHED")
    add_version(open_run(key="second"), key="three")
    assert bitnas.load("xray/2").card.threshold == 0.75
    monkeypatch.setenv("MLFLOW_TRACKING_URI", resumed.store.uri)
    assert mlflow.pyfunc.load_model("models:/xray@champion").metadata.signature
    assert files_of(old) == before
    assert not (old / "mlruns/artifacts").exists()
    assert {path.name for path in tmp_path.iterdir()} == {"project", old_name, new_name}


def test_a_move_carries_the_users_own_experiments_along(project, tmp_path, monkeypatch):
    Store.open().client.create_experiment("mine")
    Store.open().client.create_experiment("elsewhere", "s3://bucket/mlruns/2")
    monkeypatch.chdir(project.rename(tmp_path / "moved"))
    found = Store.open().client.get_experiment_by_name
    assert found("mine").artifact_location == (tmp_path / "moved/mlruns/1").as_uri()
    assert found("elsewhere").artifact_location == "s3://bucket/mlruns/2"


def test_a_sqlite_uri_names_a_local_store(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///../team/runs.db")
    run = open_run()
    add_version(run, threshold=0.25)
    assert not run.store.remote
    assert list((tmp_path / "team/artifacts").rglob("model.onnx"))
    assert list(project.iterdir()) == []
    assert bitnas.load("xray").card.threshold == 0.25


def test_a_network_share_keeps_its_server_in_a_uri_that_has_no_host():
    uri = internals.file_uri(PureWindowsPath(r"\\nas\team\my scans\mlruns"))
    assert uri == "file:////nas/team/my%20scans/mlruns"
    for spelling in (uri, "file://nas/team/my%20scans/mlruns"):
        assert PureWindowsPath(str(path_of_file_uri(spelling))).drive == r"\\nas\team"
    local = internals.file_uri(PureWindowsPath(r"C:\mlruns"))
    assert path_of_file_uri(local).as_posix() == "C:/mlruns"


def test_a_folder_as_tracking_uri_is_explained(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    with pytest.raises(UserError, match="Unset it"):
        Store.open()


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_databricks_is_named_as_unsupported(monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(UserError, match="names Databricks"):
        Store.open()


@pytest.mark.parametrize("uri", ["", "sqlite:///runs.db"])
def test_git_is_offered_no_image_or_model(project, tmp_path, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    subprocess.run(["git", "init", "-q"], check=True)
    add_version(open_run())
    assert run_here("inspect", write_class_folders(tmp_path / "scans", per_class=10)) == 0
    offered = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert set(offered.split()) <= {"runs.db", "runs.db.lock"}


def test_a_store_of_an_older_mlflow_is_backed_up_and_migrated(project, caplog):
    file = project / "mlruns/mlflow.db"
    file.parent.mkdir()
    engine = create_engine(f"sqlite:///{file}")
    config = _get_alembic_config(str(engine.url))
    older = list(ScriptDirectory.from_config(config).walk_revisions())[8].revision
    InitialBase.metadata.create_all(engine)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, older)
        connection.exec_driver_sql(
            "INSERT INTO experiments (experiment_id, name, lifecycle_stage) "
            "VALUES (7, 'kept', 'active')"
        )
    engine.dispose()

    assert Store.open().client.get_experiment("7").name == "kept"
    assert add_version(open_run()).version == 1
    (backup,) = file.parent.glob("*.backup")
    assert backup.name in caplog.text
    with internals.connect(backup) as connection:
        assert internals.schema_version(connection) == older
        assert connection.execute("SELECT name FROM experiments").fetchall() == [("kept",)]


def test_a_store_of_a_newer_mlflow_is_left_alone(project):
    Store.open()
    with internals.connect(project / "mlruns/mlflow.db") as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'f00d'")
    before = files_of(project)
    with pytest.raises(UserError, match="newer MLflow"):
        Store.open()
    assert files_of(project) == before


def test_a_newer_store_is_refused(project):
    Store.open()
    with closing(sqlite3.connect(project / "mlruns/mlflow.db")) as connection, connection:
        connection.execute("UPDATE bitnas_home SET format = 2")
    with pytest.raises(UserError, match="newer bitnas"):
        Store.open()


def test_a_damaged_store_is_named(project):
    (project / "mlruns").mkdir()
    (project / "mlruns/mlflow.db").write_text("not a database" * 100)
    for attempt in (Store.open, lambda: bitnas.load("xray")):
        with pytest.raises(BitnasError, match=r"mlflow\.db is missing or damaged"):
            attempt()


def test_a_full_disk_is_a_clear_stop_and_the_search_resumes(project):
    run = open_run()
    records = [trial(number) for number in range(12)]
    for record in records:
        record.params = {f"bit_{index}": "0" * 200 for index in range(20)}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = (project / "mlruns/mlflow.db").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 16384, limits[1]))
    try:
        with pytest.raises(BitnasError, match="the disk is full"):
            for record in records:
                run.log_trial(record)
            run.end("FINISHED")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    resumed = open_run()
    for record in records:
        resumed.log_trial(record)
    resumed.end("FINISHED")
    assert [len(child.data.params) for child in children(resumed)] == [20] * 12
