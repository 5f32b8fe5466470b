"""Stand-in searches and models: real MLflow, no training."""

import multiprocessing
import sys
import time

import numpy as np
import pytest
from PIL import Image

from bitnas.cli import main
from bitnas.tracking.registry import Provenance, register
from bitnas.tracking.runs import DataRecord, SearchRun, TrialRecord
from bitnas.tracking.store import Store
from tests.graphs import build_graph

DATA = DataRecord(
    "ward 7 scans.zip", "d" * 32, "a" * 32 + ".dir", "b" * 32, ["ward 7 scans.zip"], ["DATA"]
)
# Forked processes are real ones that need not import MLflow again.
Process = multiprocessing.get_context("fork").Process


def open_run(name="xray", key="first", store=None, params=None):
    params = {"seed": 0} if params is None else params
    return SearchRun.open(
        store or Store.open(), name=name, key=key, title="a search", params=params, data=DATA
    )


def trial(number, error=None):
    now = time.time()
    return TrialRecord(
        number=number,
        params={"filters": 8 << number % 3, "pool": number % 2 == 0},
        metrics={} if error else {"f1": (number * 37 % 100) / 100},
        loss_curve=[float("nan")] if error else [0.7, 0.5, 0.4],
        outcome="failed" if error else "trained",
        error=error,
        started=now - 2,
        ended=now,
    )


def children(run):
    experiment = run.store.client.get_run(run.run_id).info.experiment_id
    query = f"tags.`mlflow.parentRunId` = '{run.run_id}'"
    return run.store.client.search_runs([experiment], query, order_by=["attributes.run_name"])


def add_version(run, key="one", provenance=None, files=None, **graph):
    return register(
        run,
        key=key,
        graph=build_graph(**graph),
        weights=b"weights",
        provenance=provenance or Provenance([], [], [], [], [], []),
        description="Tells positive from negative.",
        metrics={"test_f1": 0.875, "parameters": 2_527_938, "latency_ms": 35.8123456},
        files=files,
    )


def run_here(*arguments):
    """Run the command line in this process, and return its exit status."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["bitnas", *map(str, arguments)])
        main()
    return stop.value.code


def write_levels(folder, levels_by_class):
    """Unrelated noisy images of these mean brightnesses, which is all that `build_graph` sees."""
    for name, levels in levels_by_class.items():
        (folder / name).mkdir(parents=True)
        for index, level in enumerate(levels):
            noise = np.random.default_rng([index, *name.encode()]).integers(-9, 10, (16, 16))
            Image.fromarray((level + noise).astype(np.uint8)).save(folder / name / f"{index}.png")
