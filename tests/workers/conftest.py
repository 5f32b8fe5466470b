import pytest

from bitnas.workers import launcher, local


@pytest.fixture(scope="session")
def _one_launcher():
    shared = launcher.Launcher()
    close, shared.close = shared.close, lambda: None
    yield shared
    close()


@pytest.fixture
def quick_start(_one_launcher, monkeypatch):
    """Every pool forks from the same process, which saves importing torch for each."""
    monkeypatch.setattr(local, "Launcher", lambda: _one_launcher)
