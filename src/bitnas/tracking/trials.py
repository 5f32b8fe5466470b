"""One child run a trial, written in the background, exactly once whatever is interrupted.

A written trial is ticked off in the parent's `trial_seconds` curve. A local store takes a whole
batch of children and their ticks in one transaction. On a server, a child is created and filled,
then ticked off, and only then ended. So that short curve and the few children still RUNNING tell
what is left to write, without reading thousands of runs back.
"""

import math
import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from statistics import fmean
from threading import Event, Thread

from mlflow.entities import Metric, Param, Run

from bitnas.errors import BitnasError
from bitnas.tracking import internals
from bitnas.tracking.internals import EndedRun, Point
from bitnas.tracking.store import Store

SHIPPED_TAG = "shipped"
_TICKS = "trial_seconds"
_PLAIN_FAMILY = "scratch"  # Its trials' names and ticks do not spell out the family.
_REQUESTS_AT_ONCE = 4
_PAUSE_SECONDS = 0.25  # between writes, so that fast trials share a transaction
_FROM_FIRST_PATH = re.compile(r"\S*[/\\].*", re.DOTALL)

TrialKey = tuple[str, int]  # the family, and the number within it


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
    family: str = _PLAIN_FAMILY

    @property
    def key(self) -> TrialKey:
        return self.family, self.number


class TrialWriter:
    def __init__(self, store: Store, parent: Run, tags: Mapping[str, str]) -> None:
        self._store = store
        self._client = store.client
        self._parent = parent.info
        self._tags = {**tags, "mlflow.parentRunId": parent.info.run_id}
        self._batch_size, first_guess = (12, 0.1) if store.remote else (500, 0.001)
        self._recent_seconds = deque([first_guess], maxlen=5 * self._batch_size)  # of each trial
        self._stocked: set[str] = set()  # the families of which the next two are known
        self._written: set[TrialKey] = set()
        self._unfinished: dict[TrialKey, Run] = {}
        self._queue: deque[TrialRecord] = deque()
        self._closing, self._abandoned = Event(), Event()
        self._shipped: Sequence[TrialKey] = ()
        self._failure: Exception | None = None
        # A daemon, so that a server that is down cannot hold up Ctrl-C.
        self._thread = Thread(target=self._drain, name="bitnas-tracking", daemon=True)
        self._thread.start()

    @property
    def backlog_seconds(self) -> float:
        """About how long it would take to write what is queued."""
        return len(self._queue) * fmean(self._recent_seconds.copy())

    def put(self, record: TrialRecord) -> None:
        self._raise_failure()
        self._queue.append(record)

    def mark_shipped(self, keys: Sequence[TrialKey]) -> None:
        """Once they are written, tag these trials, and no others, as `shipped`."""
        self._shipped = keys

    def finish(self) -> None:
        """Write all that is queued, and end the children that an earlier crash left RUNNING."""
        self._closing.set()
        self._thread.join()
        self._raise_failure()
        self._store.call(self._end_leftovers)
        if self._shipped:
            self._store.call(self._tag_shipped)

    def abandon(self, seconds: float) -> None:
        """Write what fits in about `seconds`. The rest is replayed when the search resumes."""
        self._closing.set()
        self._thread.join(seconds * 2 / 3)
        self._abandoned.set()
        self._thread.join(seconds / 3)

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _end_leftovers(self) -> None:
        for child in self._children("status = 'RUNNING'"):
            self._client.set_terminated(child.info.run_id, "KILLED")

    def _tag_shipped(self) -> None:
        for child in self._children(f"tags.{SHIPPED_TAG} != ''"):
            self._client.delete_tag(child.info.run_id, SHIPPED_TAG)
        for place, key in enumerate(dict.fromkeys(self._shipped)):
            for child in self._children(f"attributes.run_name = '{trial_name(key)}'"):
                role = "in the ensemble" if place else "winner"
                self._client.set_tag(child.info.run_id, SHIPPED_TAG, role, synchronous=True)

    def _drain(self) -> None:
        try:
            closing = False
            while not closing:
                closing = self._closing.wait(_PAUSE_SECONDS)
                while self._queue and not self._abandoned.is_set():
                    self._store.call(self._write_batch)
        except Exception as error:
            self._failure = error

    def _write_batch(self) -> None:
        if self._abandoned.is_set():
            return
        batch = [self._queue[index] for index in range(min(len(self._queue), self._batch_size))]
        for family in {record.family for record in batch} - self._stocked:
            self._take_stock(family)
        if new := {record.key: record for record in batch if record.key not in self._written}:
            # In doubt until the write returns: a failed request may still have been served.
            stocked, self._stocked = self._stocked, set()
            started = time.monotonic()
            ticks = [_tick(record) for record in new.values()]
            children = {key: self._child(record) for key, record in new.items()}
            if self._store.file is None or new.keys() & self._unfinished.keys():
                self._send(children, ticks)
            else:
                self._insert(self._store.file, children, ticks)
            self._recent_seconds.extend([(time.monotonic() - started) / len(new)] * len(new))
            self._written.update(new)
            self._stocked = stocked
        for _ in batch:
            self._queue.popleft()

    def _children(self, condition: str) -> list[Run]:
        query = f"tags.`mlflow.parentRunId` = '{self._parent.run_id}' AND {condition}"
        return self._client.search_runs([self._parent.experiment_id], query)

    def _take_stock(self, family: str) -> None:
        running = self._children("status = 'RUNNING'")
        self._unfinished = {_key_of(run): run for run in running}
        ticks = self._client.get_metric_history(self._parent.run_id, _ticks_name(family))
        self._written |= {(family, tick.step) for tick in ticks} - self._unfinished.keys()
        self._stocked.add(family)

    def _insert(self, file: Path, children: dict[TrialKey, EndedRun], ticks: list[Point]) -> None:
        with internals.connect(file) as connection, connection:
            internals.begin_writing(connection)
            parent = self._parent.run_id
            if not internals.insert_children(connection, parent, children.values(), ticks):
                raise BitnasError("This search's run was deleted. Run the same command again.")

    def _send(self, children: dict[TrialKey, EndedRun], ticks: list[Point]) -> None:
        client = self._client

        def fill(key: TrialKey, child: EndedRun) -> str:
            run = self._unfinished.pop(key, None) or self._create(child)
            client.log_batch(
                run.info.run_id,
                metrics=[Metric(*point) for point in child.points],
                params=[Param(k, v) for k, v in child.params.items() if k not in run.data.params],
                synchronous=True,
            )
            return str(run.info.run_id)

        def end(run_id: str, child: EndedRun) -> None:
            client.set_terminated(run_id, child.status, child.end_time)

        # Its threads are daemons, and it raises only once every request has returned.
        with ThreadPool(_REQUESTS_AT_ONCE) as pool:
            created = pool.starmap(fill, children.items(), chunksize=1)
            points = [Metric(*tick) for tick in ticks]
            client.log_batch(self._parent.run_id, points, synchronous=True)
            pool.starmap(end, zip(created, children.values(), strict=True), chunksize=1)

    def _create(self, child: EndedRun) -> Run:
        experiment = self._parent.experiment_id
        return self._client.create_run(experiment, child.start_time, dict(child.tags), child.name)

    def _child(self, record: TrialRecord) -> EndedRun:
        tags = {"family": record.family, "trial": str(record.number), "outcome": record.outcome}
        if record.error:
            hidden = _FROM_FIRST_PATH.sub("[path left out]", record.error)
            error = (hidden if self._store.remote else record.error)[:2000]
            tags["error"] = error.encode(errors="replace").decode()
        ended = milliseconds(record.ended)
        points = [Point(key, float(value), ended, 0) for key, value in record.metrics.items()]
        points += [Point("loss", float(loss), ended, i) for i, loss in enumerate(record.loss_curve)]
        return EndedRun(
            name=trial_name(record.key),
            status="FAILED" if record.outcome == "failed" else "FINISHED",
            start_time=milliseconds(record.started),
            end_time=ended,
            tags=self._tags | tags,
            params={key: _shown(value) for key, value in record.params.items()},
            # NaN would sort above every score.
            points=[point for point in points if math.isfinite(point.value)],
        )


def trial_name(key: TrialKey) -> str:
    family, number = key
    return f"trial {number:04}" if family == _PLAIN_FAMILY else f"{family} trial {number:04}"


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _shown(value: object) -> str:
    """A long string of bits is put in fours, since the UI would round it as a number."""
    if isinstance(value, str) and re.fullmatch("[01]{5,}", value):
        return " ".join(re.findall(".{1,4}", value))
    return str(value)


def _key_of(child: Run) -> TrialKey:
    return child.data.tags.get("family", _PLAIN_FAMILY), int(child.data.tags["trial"])


def _ticks_name(family: str) -> str:
    return _TICKS if family == _PLAIN_FAMILY else f"{family}_{_TICKS}"


def _tick(record: TrialRecord) -> Point:
    seconds = record.ended - record.started
    return Point(_ticks_name(record.family), seconds, milliseconds(record.ended), record.number)
