"""What a stage does differently under `dvc exp run`."""

import os
from pathlib import Path

from bitnas.data.splits.records import SHARED_FOLDER, adopt_records
from bitnas.data.versioning import dvc_root
from bitnas.tracking.store import keep_out_of_git, sqlite_uri


def in_experiment() -> bool:
    return "DVC_EXP_BASELINE_REV" in os.environ


def join_the_project(key: str) -> None:
    """With --temp or --queue this folder is soon deleted, so the real project gets the version."""
    root = dvc_root(Path.cwd())
    if not (root and in_experiment()):
        return
    project = Path(os.environ.get("DVC_ROOT", root), Path.cwd().relative_to(root))
    if project.resolve() == Path.cwd():
        return
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        keep_out_of_git(project / "mlruns")
        os.environ["MLFLOW_TRACKING_URI"] = sqlite_uri(project / "mlruns" / "mlflow.db")
    # DVC brings no record that git does not know yet.
    for records in (project / SHARED_FOLDER / key, project / "mlruns" / "splits" / key):
        adopt_records(records, SHARED_FOLDER / key)
