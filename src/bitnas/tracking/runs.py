"""The MLflow run of one search: its settings, its data, its results, and its trials as children."""

import json
import math
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Literal, Self

from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from bitnas.errors import BitnasError
from bitnas.tracking.store import Store, ignoring, keep_out_of_git
from bitnas.tracking.trials import TrialRecord, TrialWriter, milliseconds

__all__ = ["KEY_TAG", "DataRecord", "SearchRun", "TrialRecord"]

KEY_TAG = "bitnas.key"
_SECONDS_TO_GIVE_UP = {"KILLED": 2.0, "FAILED": 10.0}


@dataclass
class DataRecord:
    name: str
    digest: str
    dvc_hash: str
    labels_dvc_hash: str | None

    def tags(self) -> dict[str, str]:
        tags = {"dvc_hash": self.dvc_hash, "data_digest": self.digest}
        return tags | ({"labels_dvc_hash": self.labels_dvc_hash} if self.labels_dvc_hash else {})


class SearchRun:
    def __init__(self, store: Store, name: str, run: Run, data: DataRecord) -> None:
        self.store = store
        self.name = name
        self.run_id: str = run.info.run_id
        self.data = data
        self.git_commit: str | None = run.data.tags.get("mlflow.source.git.commit")
        self.artifacts = store.artifacts(run.info.artifact_uri)
        self._trials = TrialWriter(store, run, data.tags())

    @classmethod
    def open(
        cls,
        store: Store,
        *,
        name: str,
        key: str,
        title: str,
        params: Mapping[str, object],
        data: DataRecord,
    ) -> Self:
        """The run with this `key` in the experiment `name`, RUNNING again, or else a new one."""
        client = store.client
        if store.file and store.file.parent.name != "mlruns":
            keep_out_of_git(store.file.parent / "artifacts" / name)
        shown = [Param(option, str(value)) for option, value in params.items()]
        dataset = Dataset(
            name=name if store.remote else data.name,
            digest=data.digest,
            source_type="dvc",
            source=json.dumps(data.tags()),
        )

        def find_or_create() -> Run:
            experiment = _experiment(store, name)
            if found := client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{key}'"):
                run = found[0]
                client.update_run(run.info.run_id, status="RUNNING")
            else:
                tags = {KEY_TAG: key, **data.tags(), **_source_tags()}
                run = client.create_run(experiment, tags=tags, run_name=title)
            missing = [param for param in shown if param.key not in run.data.params]
            client.log_batch(run.info.run_id, params=missing, synchronous=True)
            inputs = [DatasetInput(dataset)]
            try:
                client.log_inputs(run.info.run_id, inputs)
            except MlflowException:
                # MLflow refuses the second of two searches that add one dataset at once.
                client.log_inputs(run.info.run_id, inputs)
            return run

        return cls(store, name, store.call(find_or_create), data)

    @classmethod
    def of_version(cls, store: Store, name: str, number: int) -> Self:
        """The finished run that made a version, with that version's data."""
        client = store.client
        version = store.call(lambda: client.get_model_version(name, str(number)))
        run = store.call(lambda: client.get_run(version.run_id))
        tags = run.data.tags
        data = DataRecord(name, tags["data_digest"], tags["dvc_hash"], tags.get("labels_dvc_hash"))
        return cls(store, name, run, data)

    @property
    def backlog_seconds(self) -> float:
        """About how long it would take to write the trials that are still queued."""
        return self._trials.backlog_seconds

    def log_trial(self, record: TrialRecord) -> None:
        """Returns at once. A trial whose family and number are already logged is skipped."""
        self._trials.put(record)

    def log_summary(
        self,
        *,
        metrics: Mapping[str, float] | None = None,
        curves: Mapping[str, Sequence[float]] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Log what differs from what the run holds, so that a rerun adds nothing."""
        client = self.store.client
        series = {**{key: [value] for key, value in (metrics or {}).items()}, **(curves or {})}

        def log() -> None:
            logged = client.get_run(self.run_id).data.metrics
            now = milliseconds(time.time())
            changed = []
            for key, values in series.items():
                history = client.get_metric_history(self.run_id, key) if key in logged else []
                known = {p.step: p.value for p in sorted(history, key=lambda p: p.timestamp)}
                changed += [
                    Metric(key, float(value), now, step)
                    for step, value in enumerate(values)
                    if math.isfinite(value) and known.get(step) != value
                ]
            run_tags = [RunTag(key, value) for key, value in (tags or {}).items()]
            client.log_batch(self.run_id, metrics=changed, tags=run_tags, synchronous=True)

        self.store.call(log)

    def log_file(self, path: Path) -> None:
        self.store.call(lambda: self.artifacts.log_artifact(str(path)))

    def end(self, status: Literal["FINISHED", "FAILED", "KILLED"]) -> None:
        """FINISHED writes everything or raises. The others do what they can in a few seconds."""
        if status == "FINISHED":
            self._trials.finish()
            self.store.call(lambda: self.store.client.set_terminated(self.run_id, status))
        else:
            self._give_up(status, _SECONDS_TO_GIVE_UP[status])

    def _give_up(self, status: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds

        def mark() -> None:
            if time.monotonic() < deadline:  # Any later, and the search may have been resumed.
                self.store.client.set_terminated(self.run_id, status)

        def try_to_mark() -> None:
            with suppress(BitnasError):
                self.store.call(mark)

        marking = Thread(target=try_to_mark, daemon=True)
        marking.start()
        self._trials.abandon(seconds)
        marking.join(max(0.0, deadline - time.monotonic()))


def _experiment(store: Store, name: str) -> str:
    client = store.client
    experiment = client.get_experiment_by_name(name)
    if experiment is not None and experiment.lifecycle_stage == "deleted":
        # A deleted experiment keeps its name, and only a live one can be renamed.
        client.restore_experiment(experiment.experiment_id)
        client.rename_experiment(
            experiment.experiment_id, f"{name} (deleted {experiment.experiment_id})"
        )
        client.delete_experiment(experiment.experiment_id)
        experiment = None
    if experiment is None:
        folder = (store.file.parent / "artifacts" / name).as_uri() if store.file else None
        # Without this tag the UI opens on its GenAI view.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            return client.create_experiment(name, folder, tags)
        return _experiment(store, name)
    return str(experiment.experiment_id)


def _source_tags() -> dict[str, str]:
    tags = {"mlflow.source.name": "bitnas search"}
    with suppress(OSError, subprocess.CalledProcessError):  # No git, or no commit here.
        command = ["git", "rev-parse", "--verify", "HEAD"]
        commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
        tags["mlflow.source.git.commit"] = commit.strip()
    return tags
