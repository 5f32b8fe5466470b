from contextlib import nullcontext

import pytest

import bitnas
from bitnas.engine import resources
from tests.support import write_class_folders


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder that holds `data`: 60 small images of each class."""
    monkeypatch.chdir(tmp_path)
    write_class_folders(tmp_path / "data", per_class=60, size=12)
    return tmp_path


@pytest.fixture
def search(project, warm_workers, monkeypatch):
    """`bitnas.search` on real workers that outlive it, which saves importing torch each time."""
    monkeypatch.setattr(resources, "start_workers", lambda _: nullcontext(warm_workers))
    return lambda data="data", **options: bitnas.search(
        data, **{"trials": 2, "epochs": 1, "pretrained": "none"} | options
    )
