"""A running search holds a lock, so that the run of one that was killed can be told and ended."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bitnas.storage import digest
from bitnas.tracking.store import Store, keep_out_of_git, state_location

KEY_TAG = "bitnas.key"


def hold(store: Store, key: str) -> FileLock:
    keep_out_of_git(_mark(store, key).parent)
    _mark(store, key).touch()
    lock = _lock(store, key)
    with suppress(Timeout):  # The search's folder has the lock that keeps out a second search.
        lock.acquire(timeout=0.2)
    return lock


def end_killed_searches(store: Store, experiments: list[str]) -> None:
    client = store.client
    for run in client.search_runs(experiments, f"status = 'RUNNING' AND tags.`{KEY_TAG}` != ''"):
        lock = _lock(store, run.data.tags[KEY_TAG])
        # On a server, a search that left no mark here is a colleague's.
        if store.remote and not _mark(store, run.data.tags[KEY_TAG]).exists():
            continue
        with suppress(Timeout), lock.acquire(blocking=False):
            query = f"status = 'RUNNING' AND tags.`mlflow.parentRunId` = '{run.info.run_id}'"
            for each in (*client.search_runs([run.info.experiment_id], query), run):
                if client.get_run(each.info.run_id).info.status == "RUNNING":
                    client.set_terminated(each.info.run_id, "KILLED")


def _mark(store: Store, key: str) -> Path:
    folder = store.file.parent if store.file else state_location()
    return folder / ".bitnas-running" / digest(key)


def _lock(store: Store, key: str) -> FileLock:
    return FileLock(f"{_mark(store, key)}.lock", thread_local=False)
