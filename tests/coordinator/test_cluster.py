"""A real Dask scheduler and worker processes, on loopback."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

import bitnas
from bitnas.engine import resources
from bitnas.engine.resources import start_workers
from bitnas.workers import launcher
from tests.searches import Running, check_whole, finished_trials, wait_until
from tests.support import free_port

distributed = pytest.importorskip("distributed")

PAPER = {"protocol": "paper", "trials": 14, "epochs": 2, "image-size": 8}
OPTIONS = [word for option, value in PAPER.items() for word in (f"--{option}", value)]


@pytest.fixture
def dask(tmp_path_factory):
    """Starts Dask commands in a folder of their own, and kills them afterwards."""
    elsewhere = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start(*arguments):
            options = (
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            )
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, arguments), *options],
                cwd=elsewhere,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield start
    assert not list(elsewhere.glob("mlruns"))


def outcomes(project, name):
    trials = sorted(finished_trials(project, name), key=lambda trial: trial["number"])
    return [(trial["bits"], trial["fitness"], trial["loss_curve"]) for trial in trials]


def test_the_papers_result_is_the_same_on_any_workers(project, search, dask, monkeypatch):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    dask("scheduler", "--port", port)
    first = dask("worker", address, "--no-nanny", "--nthreads", 2)
    command = ("search", "data", *OPTIONS, "--name", "cluster", "--scheduler", address)
    with distributed.Client(address, timeout=120) as client, Running(*command, cwd=project) as run:
        run.wait_until(lambda: finished_trials(project, "cluster"))
        wait_until(lambda: any(client.processing().values()))
        first.kill()
        dask("worker", address, "--no-nanny", "--nthreads", 1)
        run.finish()
    check_whole(project, "cluster", trials=14)

    options = {option.replace("-", "_"): value for option, value in PAPER.items()}
    search(name="two", **options)
    # One worker, started as on macOS and Windows.
    monkeypatch.setattr(launcher, "START_METHOD", "spawn")
    monkeypatch.setattr(resources, "start_workers", start_workers)
    bitnas.search("data", name="one", workers=1, **options)
    assert outcomes(project, "cluster") == outcomes(project, "one") == outcomes(project, "two")
    assert len({bitnas.load(name).graph for name in ("cluster", "one", "two")}) == 1


def test_an_address_with_no_scheduler_is_named(project, monkeypatch):
    monkeypatch.setattr("bitnas.workers.cluster.CONNECT_SECONDS", 1)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(bitnas.UserError, match=address):
        bitnas.search("data", scheduler=address, pretrained="none")
