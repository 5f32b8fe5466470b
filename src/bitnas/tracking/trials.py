"""One child run a trial, written in the background, exactly once whatever is interrupted.

A child is created and filled, then ticked off in the parent's `trial_seconds` curve, and only
then ended. So that short curve and the few children still RUNNING tell what is left to write,
without reading thousands of runs back.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Event, Thread

from mlflow.entities import Metric, Param, Run

from bitnas.tracking.store import Store

_TICKS = "trial_seconds"
_BATCH = 10
_FROM_FIRST_PATH = re.compile(r"\S*[/\\].*", re.DOTALL)


@dataclass
class TrialRecord:
    number: int
    params: Mapping[str, str | int | float | bool]
    metrics: Mapping[str, float]
    loss_curve: list[float]
    outcome: str  # trained, cached, stopped early or failed
    error: str | None
    started: float  # Unix seconds
    ended: float


class TrialWriter:
    def __init__(self, store: Store, parent: Run, tags: Mapping[str, str]) -> None:
        self._store = store
        self._client = store.client
        self._parent = parent.info
        self._tags = {**tags, "mlflow.parentRunId": parent.info.run_id}
        self._written: set[int] = set()
        self._unfinished: dict[int, str] = {}
        self._in_doubt = True
        self._queue: SimpleQueue[TrialRecord | None] = SimpleQueue()
        self._abandoned = Event()
        self._failure: Exception | None = None
        # A daemon, so that a server that is down cannot hold up Ctrl-C.
        self._thread = Thread(target=self._drain, name="bitnas-tracking", daemon=True)
        self._thread.start()

    def put(self, record: TrialRecord) -> None:
        self._raise_failure()
        self._queue.put(record)

    def finish(self) -> None:
        """Write all that is queued, and end the children that an earlier crash left RUNNING."""
        self._queue.put(None)
        self._thread.join()
        self._raise_failure()
        self._store.call(self._end_leftovers)

    def abandon(self, seconds: float) -> None:
        """Write what fits in about `seconds`. The rest is replayed when the search resumes."""
        self._queue.put(None)
        self._thread.join(seconds * 2 / 3)
        self._abandoned.set()
        self._thread.join(seconds / 3)

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _end_leftovers(self) -> None:
        for child in self._running_children():
            self._client.set_terminated(child.info.run_id, "KILLED")

    def _drain(self) -> None:
        batch: list[TrialRecord] = []
        try:
            while not self._abandoned.is_set():
                record = self._queue.get()
                if record is not None:
                    batch.append(record)
                if record is None or len(batch) == _BATCH or self._queue.empty():
                    self._store.call(lambda: self._write(batch))
                    batch.clear()
                if record is None:
                    return
        except Exception as error:
            self._failure = error

    def _write(self, records: list[TrialRecord]) -> None:
        if not records or self._abandoned.is_set():
            return
        if self._in_doubt:
            self._take_stock()
        self._in_doubt = True  # Until the last line: a failed request may still have been served.
        new = {record.number: record for record in records if record.number not in self._written}
        children = {number: self._fill_child(record) for number, record in new.items()}
        if new:
            ticks = [
                Metric(_TICKS, record.ended - record.started, milliseconds(record.ended), number)
                for number, record in new.items()
            ]
            self._client.log_batch(self._parent.run_id, metrics=ticks, synchronous=True)
        for number, record in new.items():
            status = "FAILED" if record.outcome == "failed" else "FINISHED"
            self._client.set_terminated(children[number], status, milliseconds(record.ended))
        self._written.update(new)
        self._in_doubt = False

    def _running_children(self) -> list[Run]:
        return self._client.search_runs(
            [self._parent.experiment_id],
            f"tags.`mlflow.parentRunId` = '{self._parent.run_id}' AND status = 'RUNNING'",
        )

    def _take_stock(self) -> None:
        running = self._running_children()
        self._unfinished = {int(run.data.tags["trial"]): run.info.run_id for run in running}
        ticks = self._client.get_metric_history(self._parent.run_id, _TICKS)
        self._written = {tick.step for tick in ticks} - self._unfinished.keys()

    def _fill_child(self, record: TrialRecord) -> str:
        run_id = self._unfinished.pop(record.number, None) or self._create_child(record)
        when = milliseconds(record.ended)
        points = [(key, value, 0) for key, value in record.metrics.items()]
        points += [("loss", value, step) for step, value in enumerate(record.loss_curve)]
        self._client.log_batch(
            run_id,
            # NaN would sort above every score.
            metrics=[Metric(k, float(v), when, step) for k, v, step in points if math.isfinite(v)],
            params=[Param(key, str(value)) for key, value in record.params.items()],
            synchronous=True,
        )
        return run_id

    def _create_child(self, record: TrialRecord) -> str:
        tags = {**self._tags, "trial": str(record.number), "outcome": record.outcome}
        if record.error:
            hidden = _FROM_FIRST_PATH.sub("[path left out]", record.error)
            tags["error"] = (hidden if self._store.remote else record.error)[:2000]
        child = self._client.create_run(
            self._parent.experiment_id,
            start_time=milliseconds(record.started),
            tags=tags,
            run_name=f"trial {record.number:04}",
        )
        return str(child.info.run_id)


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
