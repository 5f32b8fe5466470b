import gc
import os
from pathlib import Path

import pytest

# The tests already run side by side, where idle BLAS threads would only spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_finish():
    """The imported libraries are millions of objects, which collections would scan in vain."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _own_tracking_store():
    """A developer's own MLflow server must never receive test runs."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.pop("MLFLOW_REGISTRY_URI", None)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets."""
    if not os.environ.get("BITNAS_DATA"):
        pytest.skip("BITNAS_DATA is not set")
    return Path(os.environ["BITNAS_DATA"]).resolve()


@pytest.fixture(scope="session")
def warm_workers():
    """Real workers that many searches share, which saves importing torch for each."""
    from bitnas.workers.local import LocalWorkers  # The GPU checks' hosts may lack its libraries.

    with LocalWorkers(2, "cpu") as workers:
        yield workers
