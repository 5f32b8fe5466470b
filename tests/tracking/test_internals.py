"""Each failure here means that MLflow changed something that tracking/internals.py relies on."""

import re
from importlib import import_module
from pathlib import Path

import mlflow
import pytest

import bitnas
from bitnas.tracking import internals
from tests.tracking.tools import add_version, children, open_run, trial

CHANGED = f"MLflow {mlflow.__version__} differs here. Update tracking/internals.py."
SOURCE = Path(internals.__file__).read_text()


def tables(connection):
    names = [n for (n,) in connection.execute("SELECT name FROM sqlite_master WHERE type='table'")]
    return {
        name: [column[1] for column in connection.execute(f"PRAGMA table_info({name})")]
        for name in names
    }


def rows_about(connection, run):
    """Every row, of any table, that mentions the run."""
    own = run.info.run_id
    return sorted(
        f"{table} {row}".replace(own, "RUN").replace(run.data.tags["mlflow.parentRunId"], "PARENT")
        for table in tables(connection)
        for row in connection.execute(f"SELECT * FROM {table}")
        if own in row
    )


@pytest.mark.parametrize("module, name", re.findall(r"from (mlflow\.\S+) import (\w+)", SOURCE))
def test_a_private_name_exists(module, name):
    # Read, not imported: importing the server would configure it for this process.
    file = Path(mlflow.__file__).parent.parent.joinpath(*module.split("."))
    text = (file / "__init__.py" if file.is_dir() else file.with_suffix(".py")).read_text()
    assert re.search(rf"^(def {name}\(|{name} =)", text, re.MULTILINE), CHANGED


def test_the_server_reads_the_variables_that_are_set():
    known = vars(import_module("mlflow.server.constants")).values()
    assert set(re.findall(r"_MLFLOW_\w+", SOURCE)) <= set(map(str, known)), CHANGED


def test_an_inserted_run_has_the_rows_that_mlflow_would_write():
    inserted, sent = open_run(), open_run(key="second")
    file, sent.store.file = sent.store.file, None
    record = trial(3)
    for run in (inserted, sent):
        run.log_trial(record)
        run.end("FINISHED")
    with internals.connect(file) as connection:
        ours, theirs = (rows_about(connection, children(run)[0]) for run in (inserted, sent))
    assert len(ours) > 10
    assert ours == theirs, CHANGED


def test_the_registry_reads_as_through_the_client():
    run = open_run()
    add_version(run)
    add_version(run, "deleted")
    client = run.store.client
    client.delete_model_version("xray", "2")
    client.create_model_version("xray", f"runs:/{run.run_id}/model", run.run_id)
    expected = {
        1: client.get_model_version_download_uri("xray", "1"),
        3: f"{client.get_run(run.run_id).info.artifact_uri}/model",
    }
    with internals.connect(run.store.file) as connection:
        assert internals.model_names(connection) == ["xray"], CHANGED
        assert internals.model_aliases(connection, "xray") == {"champion": 1}, CHANGED
        assert internals.model_locations(connection, "xray") == expected, CHANGED


def test_every_column_that_holds_the_folder_is_known(project):
    run = open_run()
    add_version(run)
    with internals.connect(run.store.file) as connection:
        columns = {(table, name) for table, names in tables(connection).items() for name in names}
        query = "SELECT 1 FROM {0} WHERE typeof(`{1}`) = 'text' AND instr(`{1}`, ?)"
        holding = {
            column
            for column in columns
            if connection.execute(query.format(*column), [str(project)]).fetchone()
        }
    assert holding and holding <= set(internals.PATH_COLUMNS) <= columns, CHANGED


def test_no_other_module_reaches_into_mlflow():
    private = re.compile(r"mlflow\.(store|server|utils)\S* import|_MLFLOW_|client\._|\.execute")
    package = Path(bitnas.__file__).parent
    users = [file for file in package.rglob("*.py") if "mlflow" in file.read_text().lower()]
    assert [file.name for file in users if private.search(file.read_text())] == ["internals.py"]
