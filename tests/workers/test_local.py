"""Real worker processes."""

import os
import signal
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest

from benchmarks.plain import random_designs
from bitnas.errors import BitnasError, UserError
from bitnas.space import Signature
from bitnas.training import tasks
from bitnas.training.jobs import Diverged, Fold, Job, TrainingFailed
from bitnas.workers import process, worker
from bitnas.workers.launcher import START_METHOD
from bitnas.workers.local import LocalWorkers
from tests.searches import is_alive, wait_until
from tests.support import draw_images
from tests.workers import jobs

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and forks"),
    pytest.mark.usefixtures("quick_start"),
]


@pytest.fixture
def workers(quick_start):
    with LocalWorkers(1, "cpu") as workers:
        yield workers


@pytest.fixture
def images(tmp_path):
    np.save(tmp_path / "images.npy", draw_images(LABELS, 12)[..., None])
    return tmp_path / "images.npy"


LABELS, FOLD = np.uint8([0, 1] * 8), Fold(np.arange(8), np.arange(8, 16))


def pid(workers):
    return workers.submit(os.getpid).result()


def notes(future):
    return "\n".join(future.exception().__notes__)


def test_a_failed_job_carries_its_traceback_and_the_end_of_its_own_output(workers):
    workers.submit(print, "from an earlier job").result()
    failed = workers.submit(jobs.fail)
    assert str(failed.exception()) == "RuntimeError: CUDA error: an illegal memory access"
    assert 'jobs.py", line' in notes(failed)
    assert "on stderr" in notes(failed)
    assert len(notes(failed)) < 12_000

    workers.submit(print, "from an earlier job").result()
    assert "earlier" not in notes(workers.submit(int, "one"))


def test_a_crash_says_where_it_happened(workers):
    crashed = workers.submit(jobs.crash)
    assert "died" in str(crashed.exception())
    assert "Segmentation fault" in notes(crashed)
    assert "in crash" in notes(crashed)


def test_a_worker_is_replaced_after_any_failure_but_the_designs_own(workers):
    first = pid(workers)
    assert isinstance(workers.submit(jobs.diverge).exception(), Diverged)
    assert pid(workers) == first
    assert isinstance(workers.submit(jobs.fail).exception(), TrainingFailed)
    assert pid(workers) != first


def test_a_worker_that_hangs_or_runs_out_of_memory_costs_only_its_job(workers, monkeypatch):
    monkeypatch.setattr(worker, "STALL_SECONDS", 2)
    with pytest.raises(TrainingFailed, match="MemoryError"):
        workers.submit(np.ones, 2**50).result()
    first = pid(workers)

    hanging = workers.submit(signal.raise_signal, signal.SIGSTOP)
    queued = workers.submit(os.getpid)
    with pytest.raises(TrainingFailed, match="hung"):
        hanging.result()
    assert queued.result() != first
    both = [psutil.Process(each) for each in (first, queued.result()) if psutil.pid_exists(each)]
    workers.shutdown()
    wait_until(lambda: not any(map(is_alive, both)))


def test_abandoning_a_job_stops_it_and_no_other(tmp_path):
    with LocalWorkers(2, "cpu") as workers:
        files = [tmp_path / name for name in ("abandoned", "other", "queued")]
        abandoned, other, queued = (workers.submit(jobs.spin, file) for file in files)
        wait_until(lambda: files[0].exists() and files[1].exists())
        workers.abandon(queued)
        workers.abandon(abandoned)
        assert pid(workers) != int(files[1].read_text())
        assert abandoned.done() and queued.cancelled() and other.running()
        assert not files[2].exists()


def test_a_job_that_cannot_be_sent_fails_alone(workers):
    assert "pickle" in str(workers.submit(lambda: None).exception())
    assert workers.submit(abs, -1).result() == 1


def test_no_thread_reads_stdin_while_libraries_load(workers):
    assert workers.submit(jobs.stdin_is_the_null_device).result()


def test_a_card_that_cannot_compute_leaves_the_training_to_the_cpu(images, monkeypatch, caplog):
    monkeypatch.setattr(process, "set_up", jobs.set_up_with_a_broken_card)
    job = Job(
        replace(random_designs(1)[0], batch_size=8),
        Signature.of(np.load(images).shape),
        LABELS,
        (FOLD,),
        1,
        0,
    )
    with LocalWorkers(2, "auto") as workers:
        wait_until(lambda: workers.ready() == 2)
        assert len(workers.submit(tasks.run_job, workers.share(images), job).result().logits) == 8
    (message,) = caplog.messages
    assert "CPU" in message
    assert message.endswith("driver on your system is too old.")

    with LocalWorkers(1, "cuda") as workers, pytest.raises(UserError, match=r"cuda.*too old"):
        wait_until(workers.ready)


def test_a_worker_that_cannot_start_says_why(monkeypatch, caplog):
    monkeypatch.setattr(process, "set_up", jobs.set_up_badly)
    with (
        LocalWorkers(1, "auto") as workers,
        pytest.raises(BitnasError, match=r"(?s)could not start.*a_missing_library.*set_up_badly"),
    ):
        wait_until(workers.ready)
    assert not caplog.messages


def test_a_workers_memory_does_not_grow_with_the_designs_that_it_has_trained(workers, images):
    child, megabytes = psutil.Process(pid(workers)), []
    for design in random_designs(75):
        job = Job(
            replace(design, batch_size=8, kernel_size=3),
            Signature.of(np.load(images).shape),
            LABELS,
            (FOLD,),
            1,
            0,
        )
        workers.submit(tasks.run_job, workers.share(images), job).result()
        megabytes.append(child.memory_info().rss / 1e6)
    assert np.median(megabytes[-10:]) - np.median(megabytes[15:25]) < 65


@pytest.mark.skipif(START_METHOD != "fork", reason="a spawned worker's parent is this process")
def test_a_worker_is_replaced_even_if_the_process_it_was_forked_from_died(workers):
    first = pid(workers)
    for each in (workers.submit(os.getppid).result(), first):
        os.kill(each, signal.SIGKILL)
    with pytest.raises(TrainingFailed, match="died"):
        pid(workers)
    assert pid(workers) != first
