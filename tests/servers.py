"""A real MLflow server on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest
from mlflow import MlflowClient

from tests.support import free_port


class MlflowServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        self.wait()
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            self.kill()

    def client(self):
        return MlflowClient(self.url, self.url)

    def start(self):
        options = f"--backend-store-uri sqlite:///runs.db --workers 1 --port {self.port}"
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", *options.split()],
            cwd=self.folder,
            env=os.environ
            | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait(self):
        while self.process.poll() is None:
            with suppress(httpx.TransportError):
                return httpx.get(f"{self.url}/health").raise_for_status()
            time.sleep(0.2)
        pytest.fail("the MLflow server did not start")

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
