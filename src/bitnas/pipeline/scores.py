"""A search's record as DVC's metrics and plots."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_curve, roc_curve

from bitnas.model.task import Task
from bitnas.pipeline.results import SearchRecord, write_json

_NO_CURVE = ((), (), ())
_MOST_POINTS = 2000


def write_scores(record: SearchRecord, folder: Path) -> list[str]:
    """Write the metrics and the plots' data, and return the scores in words."""
    metrics: dict[str, object] = {"trials": record.trials, "parameters": record.parameters}
    if record.data_digest:
        metrics["data_digest"] = record.data_digest
    lines = ["There is no test split, so there is no test score."]
    labels, probabilities = np.array(record.test_labels, int), np.array(record.test_probabilities)
    task = Task(tuple(record.classes))
    if len(labels):
        evaluation = task.evaluate(labels, probabilities, record.threshold, record.test_groups)
        metrics |= evaluation.flat("test_")
        lines = evaluation.lines()
    write_json(folder / "metrics.json", metrics)

    trials = range(1, len(record.best_so_far) + 1)
    _write_plot(folder / "convergence.json", trial=trials, best_f1=record.best_so_far)
    classes = np.array(record.classes)
    predicted = classes[task.decide(probabilities, record.threshold)]
    _write_plot(folder / "confusion.json", actual=classes[labels], predicted=predicted)
    if not task.binary:  # Micro-averaged: each class of each image is one question.
        labels = np.eye(len(classes), dtype=int)[labels].ravel()
        probabilities = probabilities.ravel()
    false_alarms, hits, _ = roc_curve(labels, probabilities) if len(labels) else _NO_CURVE
    _write_curve(folder / "roc.json", false_positive_rate=false_alarms, recall=hits)
    precision, recall, _ = (
        precision_recall_curve(labels, probabilities, drop_intermediate=True)
        if len(labels)
        else _NO_CURVE
    )
    _write_curve(folder / "precision_recall.json", recall=recall, precision=precision)
    return lines


def _write_curve(file: Path, **columns: ArrayLike) -> None:
    """Many classes give a curve more points than a browser can draw."""
    points = np.array(list(columns.values()))
    count = points.shape[1]
    kept = np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)
    _write_plot(file, **dict(zip(columns, points[:, kept], strict=True)))


def _write_plot(file: Path, **columns: Iterable[object]) -> None:
    rows = zip(*columns.values(), strict=True)
    write_json(file, [dict(zip(columns, row, strict=True)) for row in rows])
