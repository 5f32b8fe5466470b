"""The MLflow run of one search: its settings, its data, its results, and its trials as children."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Literal, Self

from filelock import BaseFileLock
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from bitnas.errors import BitnasError
from bitnas.tracking.internals import file_uri
from bitnas.tracking.liveness import KEY_TAG, end_killed_searches, hold
from bitnas.tracking.origin import DataRecord, Origin, origin_tags
from bitnas.tracking.store import Store, ignoring, keep_out_of_git
from bitnas.tracking.trials import TrialKey, TrialRecord, TrialWriter, milliseconds

__all__ = ["KEY_TAG", "REPORT_FILE", "DataRecord", "SearchRun", "TrialRecord"]

REPORT_FILE = "report.html"
_RUN_TAG_NAMES = {"git_commit": "mlflow.source.git.commit"}
_SECONDS_TO_GIVE_UP = {"KILLED": 2.0, "FAILED": 10.0}


class SearchRun(Origin):
    def __init__(self, origin: Origin, run: Run, data: DataRecord, alive: BaseFileLock) -> None:
        super().__init__(**vars(origin))
        self.data = data
        self._info = run.info
        self._alive = alive
        self._trials = TrialWriter(self.store, run, data.tags())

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

        tags = origin_tags(store, name, data)
        run_tags = [RunTag(_RUN_TAG_NAMES.get(tag, tag), value) for tag, value in tags.items()]

        def find_or_create() -> Run:
            experiment = experiment_of(store, name)
            end_killed_searches(store, [experiment])
            if found := client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{key}'"):
                run = found[0]
                client.update_run(run.info.run_id, status="RUNNING")
            else:
                first = {KEY_TAG: key, "mlflow.source.name": "bitnas search"}
                run = client.create_run(experiment, tags=first, run_name=title)
            missing = [param for param in shown if param.key not in run.data.params]
            client.log_batch(run.info.run_id, params=missing, tags=run_tags, synchronous=True)
            inputs = [DatasetInput(dataset)]
            try:
                client.log_inputs(run.info.run_id, inputs)
            except MlflowException:
                # MLflow refuses the second of two searches that add one dataset at once.
                client.log_inputs(run.info.run_id, inputs)
            return run

        alive = store.call(lambda: hold(store, key))
        run = store.call(find_or_create)
        opened = cls(Origin(store, name, run.info.run_id, tags), run, data, alive)
        try:
            # Now, so that an artifact store that cannot be written costs no training.
            opened._log_bytes("command.txt", tags.get("command", "").encode(errors="replace"))
        except BitnasError:
            opened.end("FAILED")
            raise
        return opened

    @property
    def described_commit(self) -> str:
        changes = ", with uncommitted changes" if self.tags.get("git_dirty") == "true" else ""
        return self.tags.get("git_commit", "none") + changes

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
        self._log_bytes(path.name, path.read_bytes())

    def _log_bytes(self, name: str, content: bytes) -> None:
        with TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(content)
            self.store.upload(Path(scratch), self._info.artifact_uri)

    def conclude(self, verdict: Sequence[str], shipped: Sequence[TrialKey]) -> None:
        """Describe the run, and mark the trials that are in its model, the winner first."""
        self._trials.mark_shipped(shipped)
        pages = f"#/experiments/{self._info.experiment_id}/runs/{self.run_id}"
        links = f"[The report]({pages}/artifacts/{REPORT_FILE})"
        if not self.store.remote:
            links += f" · [as a page of its own, under `bitnas ui`](/reports/{self.run_id})"
        metrics = self.store.call(lambda: self.store.client.get_run(self.run_id)).data.metrics
        if "test_f1" in metrics:  # The UI folds away all but the first lines.
            links = f"**Test F1 {metrics['test_f1']:.3f}** · {links}"
        # Indented, so that no class's name is read as Markdown.
        text = "\n".join(f"    {line}" for line in "\n".join(verdict).splitlines())[:4500]
        self.log_summary(tags={"mlflow.note.content": f"{links}\n\n{text}"})

    def end(self, status: Literal["FINISHED", "FAILED", "KILLED"]) -> None:
        """FINISHED writes everything or raises. The others do what they can in a few seconds."""
        if status == "FINISHED":
            self._trials.finish()
            self.store.call(lambda: self.store.client.set_terminated(self.run_id, status))
        else:
            self._give_up(status, _SECONDS_TO_GIVE_UP[status])
        self._alive.release()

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


def experiment_of(store: Store, name: str) -> str:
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
        folder = file_uri(store.file.parent / "artifacts" / name) if store.file else None
        # Without this tag the UI opens on its GenAI view.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            return client.create_experiment(name, folder, tags)
        return experiment_of(store, name)
    return str(experiment.experiment_id)
