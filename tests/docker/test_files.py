import json
import os
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.docker.recipes import DOCKER, instructions

IMAGES = ["train", "serve", "mlflow"]


def compose_config(*files, **variables):
    """Compose's own reading of the files. This needs no container engine."""
    program = shutil.which("docker-compose") or pytest.skip("docker-compose is not installed")
    command = [program, "--env-file", os.devnull, "--profile", "*"]
    command += [f"--file={DOCKER / file}" for file in files]
    command += ["config", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("extra", [[], ["compose.cuda.yaml"]])
def test_compose_is_valid_and_publishes_on_loopback_only(extra):
    done = compose_config("compose.yaml", *extra, POSTGRES_PASSWORD="chosen")
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    published = {
        name: [port["host_ip"] for port in service.get("ports", [])]
        for name, service in services.items()
    }
    assert published == {"db": [], "train": [], "mlflow": ["127.0.0.1"], "serve": ["127.0.0.1"]}
    assert services["db"]["user"] == "postgres"
    for name in IMAGES:
        assert services[name]["build"]["context"] == str(DOCKER.parent)
        assert services[name]["build"]["dockerfile"] == f"docker/{name}.Dockerfile"
    assert ("deploy" in services["train"]) == bool(extra)


@pytest.mark.parametrize("variables", [{}, {"POSTGRES_PASSWORD": ""}])
def test_compose_has_no_default_password(variables):
    done = compose_config("compose.yaml", **variables)
    assert done.returncode != 0
    assert "choose a password" in done.stderr


@pytest.mark.parametrize("image", IMAGES)
def test_an_image_is_not_root_and_copies_only_what_the_builder_gets(image):
    assert instructions(image, "USER") == ["1000"]
    root = DOCKER.parent
    lines = (root / ".dockerignore").read_text().splitlines()
    sent = {path for line in lines if line.startswith("!") for path in root.glob(line[1:])}
    copied = {root / word for line in instructions(image, "COPY") for word in line.split()[:-1]}
    assert copied and copied <= sent


@pytest.mark.parametrize("image", ["serve", "mlflow"])
def test_an_image_asks_for_the_versions_that_bitnas_does(image):
    project = tomllib.loads((DOCKER.parent / "pyproject.toml").read_text())["project"]
    own = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    lines = (DOCKER / f"{image}-requirements.txt").read_text().splitlines()
    listed = [Requirement(line.replace("-skinny", "")) for line in lines if line[:1].isalpha()]
    shared = {each.name: each.specifier for each in listed if each.name in own}
    assert shared and shared.items() <= own.items()
