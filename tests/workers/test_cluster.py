"""A real Dask scheduler and worker, in this process and on loopback."""

import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from bitnas.errors import UserError
from bitnas.training.jobs import TrainingFailed
from bitnas.workers import local, process
from tests.searches import is_alive, wait_until
from tests.workers import jobs

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shares a process that forks")

from bitnas.workers import dask_worker  # noqa: E402
from bitnas.workers.cluster import ClusterWorkers  # noqa: E402


@pytest.fixture
def cluster(tmp_path, quick_start):
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    ) as cluster:
        yield cluster
    while dask_worker._pools:
        dask_worker._pools.popitem()[1].shutdown()


@pytest.fixture
def workers(cluster):
    with ClusterWorkers(cluster.scheduler_address, "cpu", "a search") as workers:
        yield workers


def pid(workers):
    return workers.submit(os.getpid).result(100)


def start_spinning(workers, file):
    future = workers.submit(jobs.spin, file)
    wait_until(lambda: file.exists() and file.read_text())
    return future, psutil.Process(int(file.read_text()))


def test_an_abandoned_job_stops_and_frees_its_worker(workers, tmp_path):
    future, child = start_spinning(workers, tmp_path / "pid")
    workers.abandon(future)
    assert pid(workers) != child.pid
    assert not is_alive(child)


def test_a_job_stops_when_its_search_leaves(workers, tmp_path):
    _, child = start_spinning(workers, tmp_path / "pid")
    workers.shutdown()
    wait_until(lambda: not is_alive(child))


def test_a_failed_job_carries_its_traceback_and_its_process_is_replaced(workers):
    first = pid(workers)
    error = workers.submit(jobs.fail).exception()
    assert isinstance(error, TrainingFailed)
    assert all(part in "".join(error.__notes__) for part in ("in fail", "on stderr"))
    assert pid(workers) != first


def test_a_job_whose_process_dies_is_tried_again(workers, tmp_path):
    assert workers.submit(jobs.die_once, tmp_path / "died").result() == "second try"
    error = workers.submit(jobs.crash).exception()
    assert isinstance(error, TrainingFailed)
    assert "Segmentation fault" in "".join(error.__notes__)


def test_each_shared_file_reaches_late_workers_and_leaves_with_the_search(
    cluster, workers, tmp_path
):
    keys = []
    for number in (3, 4):
        np.save(tmp_path / f"{number}.npy", np.full(number, number, np.uint8))
        keys.append(workers.share(tmp_path / f"{number}.npy"))
        (tmp_path / f"{number}.npy").unlink()
    (tmp_path / "w.safetensors").write_bytes(b"weights")
    weights = workers.share(tmp_path / "w.safetensors")
    for count in (0, 1):
        cluster.scale(count)
        wait_until(lambda count=count: len(cluster.workers) == workers.ready() == count)
    assert [workers.submit(jobs.total, key).result() for key in keys] == [9, 16]
    assert weights.endswith(".safetensors")
    assert workers.submit(Path(weights).read_bytes).result() == b"weights"

    folder, holder = Path(workers.submit(os.getcwd).result()), psutil.Process(pid(workers))
    assert len(list(folder.glob("bitnas-*"))) == 3
    workers.shutdown()
    wait_until(lambda: not is_alive(holder) and not any(folder.glob("bitnas-*")))


def test_workers_on_one_host_take_the_cards_in_turn(cluster, workers, monkeypatch):
    monkeypatch.setattr(process, "set_up", jobs.note_the_index)
    cluster.scale(3)
    wait_until(lambda: workers.ready() == 3)
    wait_until(lambda: [workers.submit(os.getpid) for _ in range(3)][-1].result() and _started(3))
    pools = dask_worker._pools.values()
    assert sorted(pool.submit(os.getenv, "INDEX").result() for pool in pools) == ["0", "1", "2"]


def _started(count):
    return len(dask_worker._pools) == count


def test_a_workers_broken_card_is_reported_to_the_search(cluster, monkeypatch, caplog):
    monkeypatch.setattr(process, "set_up", jobs.set_up_with_a_broken_card)
    monkeypatch.setattr(local._log, "disabled", True)
    with ClusterWorkers(cluster.scheduler_address, "auto", "a search") as workers:
        assert pid(workers) == pid(workers)
    assert sum("too old" in message for message in caplog.messages) == 1
    with ClusterWorkers(cluster.scheduler_address, "cuda", "a search") as workers:
        assert isinstance(workers.submit(os.getpid).exception(), UserError)
