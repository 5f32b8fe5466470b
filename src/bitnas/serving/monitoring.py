"""What the server has answered, for Prometheus and for the request log."""

import json
import logging
import sys
from collections import deque
from datetime import UTC, datetime
from functools import cache
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from bitnas.errors import UserError
from bitnas.serving.current import Served

_RECENT_IMAGES = 1000
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_MODEL = ("model", "version")


class Monitor:
    """For the event loop's thread alone."""

    def __init__(self, log: Path | None) -> None:
        self._log = _open_log(log) if log else None
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        own: dict[str, Any] = {"namespace": "bitnas", "registry": self._registry}
        requests = Counter("requests", "Requests to classify.", ["status"], **own)
        labels = Counter("predictions", "Images classified.", [*_MODEL, "label"], **own)
        unfamiliar = Counter("unfamiliar", "Images unlike the training images.", _MODEL, **own)
        # Finding a series takes longer than counting in it.
        self._requests, self._labels = cache(requests.labels), cache(labels.labels)
        self._unfamiliar = cache(unfamiliar.labels)
        self._seconds = Histogram("request_seconds", "Time to answer.", buckets=_BUCKETS, **own)
        self._share = Gauge("unfamiliar_share", f"Of the last {_RECENT_IMAGES} images.", **own)
        self._model = Gauge("model_info", "The model being served.", _MODEL, **own)
        self._recent: deque[bool] = deque(maxlen=_RECENT_IMAGES)

    def record(self, status: int, seconds: float, answers: list[dict[str, Any]]) -> None:
        self._requests(status).inc()
        self._seconds.observe(seconds)
        for answer in answers:
            if answer.get("label") is not None:
                model = answer["model"], answer["version"] or ""
                self._labels(*model, answer["label"]).inc()
                if answer["unfamiliar"] is not None:
                    self._unfamiliar(*model).inc(answer["unfamiliar"])
                    self._recent.append(answer["unfamiliar"])
        if self._log:
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            line = {"time": now, "status": status, "seconds": round(seconds, 6), "answers": answers}
            self._log.handle(logging.makeLogRecord({"msg": json.dumps(line)}))

    def metrics(self, served: Served) -> bytes:
        """Prometheus's text format."""
        self._model.clear()
        self._model.labels(served.name, served.version or "").set(1)
        self._share.set(sum(self._recent) / max(len(self._recent), 1))
        return generate_latest(self._registry)


def _open_log(file: Path) -> logging.Handler:
    """A handler, because it fails no request on a full disk, and follows a rotated file."""
    if str(file) == "-":
        return logging.StreamHandler(sys.stdout)
    try:
        return WatchedFileHandler(file, encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write the log {file}: {error.strerror}.") from None
