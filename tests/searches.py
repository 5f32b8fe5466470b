"""Watching real `bitnas search` processes, and what must hold after any of them.

The soak test in benchmarks/ checks the same invariants.
"""

import json
import subprocess
import threading
import time
from contextlib import suppress

import optuna
import psutil
from mlflow import MlflowClient
from optuna.storages.journal import JournalFileBackend, JournalStorage

from tests.support import BITNAS


class Running:
    """A bitnas command in the background."""

    def __init__(self, *arguments, cwd, **options):
        self.process = psutil.Popen(
            [*BITNAS, *map(str, arguments)],
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.messages = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stderr:
            self.messages += line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.messages

    def wait_for(self, message):
        self.wait_until(lambda: message in self.messages)

    def workers(self):
        return self.process.children(recursive=True)

    def kill(self):
        """kill -9 the coordinator alone, and check that its workers follow."""
        workers = self.workers()
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, workers)))

    def finish(self, expect=0):
        """Wait for the end. Returns the result of a search with --json."""
        wait_until(lambda: self.process.poll() is not None)
        output = self.process.stdout.read()
        self._reader.join()
        assert self.process.wait() == expect, self.messages
        assert "Traceback" not in self.messages, self.messages
        return json.loads(output) if output.startswith("{") else output


def wait_until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def journals(project, name):
    return sorted(project.glob(f"mlruns/studies/{name}/*/journal.log"))


def finished_trials(project, name):
    """Each result ever written to the name's journals, in order. Cheap enough to poll."""
    lines = [line for file in journals(project, name) for line in file.read_text().split("\n")[:-1]]
    return [json.loads(line)["user_attr"]["trial"] for line in lines if '"user_attr":' in line]


def local_client(project):
    uri = f"sqlite:///{project}/mlruns/mlflow.db"
    return MlflowClient(uri, uri)


def all_runs(client, name):
    experiment = client.get_experiment_by_name(name).experiment_id
    return client.search_runs([experiment], max_results=10_000)


def check_whole(project, name, trials, client=None):
    """One search, each trial once, nothing running, one version, and it is the champion."""
    (journal,) = journals(project, name)
    storage = JournalStorage(JournalFileBackend(str(journal)))
    states = [
        trial.state for trial in optuna.load_study(study_name="search", storage=storage).trials
    ]
    assert optuna.trial.TrialState.RUNNING not in states
    assert sorted(trial["number"] for trial in finished_trials(project, name)) == [*range(trials)]

    client = client or local_client(project)
    runs = all_runs(client, name)
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    assert sorted(int(run.data.tags["trial"]) for run in children) == [*range(trials)]
    assert all(run.info.status in ("FINISHED", "FAILED") for run in children)
    assert [run.info.status for run in runs if run not in children] == ["FINISHED"]
    (version,) = client.search_model_versions(f"name = '{name}'")
    assert client.get_model_version_by_alias(name, "champion").version == version.version
