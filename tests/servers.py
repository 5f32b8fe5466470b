"""A real MLflow server and a real S3 store, on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from unittest.mock import patch

import httpx
import pytest
from mlflow import MlflowClient

from bitnas.tracking.database import _blank_database
from tests.support import free_port


@contextmanager
def s3_store(folder):
    """Each folder in `folder` is a bucket. The environment leads boto3 there and nowhere else."""
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "MLFLOW_S3_ENDPOINT_URL": f"http://{address}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    command = ["rclone", "serve", "s3", folder, "--addr", address, "--auth-key", "tester,secret"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            with patch.dict(os.environ, environment):
                _wait_for(process, f"http://{address}")
                yield
        finally:
            process.kill()


def _wait_for(process, url):
    while process.poll() is None:
        with suppress(httpx.TransportError):
            return httpx.get(url, verify=False)  # Plain HTTP: loading certificates is slow.
        time.sleep(0.2)
    pytest.fail(f"{process.args} did not start")


class MlflowServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        (self.folder / "runs.db").write_bytes(_blank_database())  # saves MLflow's migrations
        self.start()
        self.wait()
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            self.kill()

    def client(self):
        return MlflowClient(self.url, self.url)

    def start(self):
        """The worker that `mlflow server` starts, without the seconds of the command itself."""
        settings = {
            "_MLFLOW_SERVER_FILE_STORE": "sqlite:///runs.db",
            "_MLFLOW_SERVER_REGISTRY_STORE": "sqlite:///runs.db",
            "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
            "_MLFLOW_SERVER_ARTIFACT_DESTINATION": "mlartifacts",
            "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        }
        options = f"mlflow.server.fastapi_app:app --host 127.0.0.1 --port {self.port}"
        self.process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", *options.split()],
            cwd=self.folder,
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait(self):
        _wait_for(self.process, f"{self.url}/health").raise_for_status()

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
