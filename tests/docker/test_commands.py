"""The images' own commands, run as plain processes against real PostgreSQL and MLflow."""

import json
import os
import pwd
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psycopg2
import pytest

from bitnas import load
from tests.docker.recipes import DOCKER, Stack, exec_form
from tests.graphs import build_graph
from tests.serving.tools import encode, python_with_only, running, with_own_scripts
from tests.support import draw_images, free_port, write_class_folders

PASSWORD = "p@ss/w:rd #1"  # would break a URI


@pytest.fixture
def ports():
    return {service: free_port() for service in ("db", "mlflow", "serve")}


@pytest.fixture
def stack(ports, tmp_path):
    places = {
        r"^0\.0\.0\.0$": "127.0.0.1",
        r"@db:5432": f"@127.0.0.1:{ports['db']}",
        r"//(mlflow|127\.0\.0\.1):5000": f"//127.0.0.1:{ports['mlflow']}",
        r"^5000$": ports["mlflow"],
        r"^8000$|(?<=:)8000(?=/)": ports["serve"],
        r"^/(artifacts|data|model\.onnx)$": rf"{tmp_path}/\1",
    }
    return Stack({"POSTGRES_PASSWORD": PASSWORD, "MODEL_NAME": "boxed"}, places)


@pytest.fixture(scope="module")
def slim_python(tmp_path_factory):
    requirements = (DOCKER / "serve-requirements.txt").read_text()
    return python_with_only(requirements, tmp_path_factory.mktemp("slim"), with_bitnas=True)


@contextmanager
def postgres(settings, port):
    """What the official image does with these settings."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL's server is not installed in /usr/lib/postgresql")
    user = pwd.getpwnam("postgres").pw_uid if os.geteuid() == 0 else None  # It refuses root.
    role, password = settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"]
    with TemporaryDirectory() as folder:
        os.chown(folder, user or -1, -1)
        Path(folder, "password").write_text(password)
        Path(folder, "password").chmod(0o644)

        def run(program, *arguments):
            command = [programs.with_name(program), *arguments]
            env = {"PGDATA": "data", "PGPORT": str(port), "PGPASSWORD": password}
            subprocess.run(command, cwd=folder, user=user, env=env, check=True)

        run("initdb", "-U", role, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "-N")
        run("pg_ctl", "start", "--log=log", "--options=-h 127.0.0.1 -k '' -F")
        try:
            run("createdb", "-h", "127.0.0.1", "-U", role, settings["POSTGRES_DB"])
            yield f"postgresql://{role}@127.0.0.1:{port}/{settings['POSTGRES_DB']}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def container(stack, service, python, port, folder, arguments=None):
    """A service whose own health check has passed, and a client for it."""
    url, env = f"http://127.0.0.1:{port}", with_own_scripts(**stack.environment(service))
    home = folder / f"{service}-home"
    home.mkdir()
    command = [python, "-m", *stack.command(service, arguments)]
    with running(command, f"{url}/health", home / "log", cwd=home, env=env):
        subprocess.run([python, *stack.health_check(service)[1:]], env=env, check=True)
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            yield client


def test_the_slim_image_serves_an_exported_file_without_torch(stack, ports, slim_python, tmp_path):
    site = {path.name for path in slim_python.parents[1].glob("lib/*/site-packages/*")}
    assert "onnxruntime" in site and not site & {"torch", "optuna", "dvc", "pandas"}
    (tmp_path / "model.onnx").write_bytes(build_graph())
    arguments = exec_form("serve", "CMD")
    with container(stack, "serve", slim_python, ports["serve"], tmp_path, arguments) as serve:
        answer = serve.post("/predict", files={"file": encode(draw_images([1])[0])})
    assert answer.json()["label"] == "positive"


def test_train_registers_in_postgresql_and_serve_serves_it(stack, ports, slim_python, tmp_path):
    image = next(write_class_folders(tmp_path / "data").glob("positive/*"))
    (tmp_path / "work").mkdir()
    with (
        postgres(stack.environment("db"), ports["db"]) as database,
        container(stack, "mlflow", sys.executable, ports["mlflow"], tmp_path) as mlflow,
    ):
        route = "/api/2.0/mlflow/registered-models/search"
        for host, status in {"mlflow:5000": 200, "localhost:5001": 200, "other:5000": 403}.items():
            assert mlflow.get(route, headers={"host": host}).status_code == status

        budget = [
            "--pretrained",
            "none",
            "--trials",
            "2",
            "--epochs",
            "1",
            "--workers",
            "1",
            "--json",
        ]
        output = subprocess.check_output(
            [sys.executable, "-m", *stack.command("train"), *budget],
            cwd=tmp_path / "work",
            env=with_own_scripts(**stack.environment("train")),
        )
        assert json.loads(output)["champion"]
        with psycopg2.connect(database, password=PASSWORD).cursor() as cursor:
            cursor.execute("SELECT name, alias, version FROM registered_model_aliases")
            assert cursor.fetchall() == [("boxed", "champion", 1)]

        with container(stack, "serve", slim_python, ports["serve"], tmp_path) as serve:
            answer = serve.post("/predict", content=image.read_bytes()).json()

    (expected,) = load(next((tmp_path / "artifacts").rglob("model.onnx"))).predict(image)
    assert (answer["label"], answer["probability"]) == (expected.label, expected.probability)
