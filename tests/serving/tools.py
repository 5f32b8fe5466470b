"""Real servers and bare environments, for testing what ships."""

import io
import os
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from pathlib import Path

import httpx
from packaging.requirements import Requirement
from PIL import Image

import bitnas


def encode(pixels, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


@contextmanager
def running(command, health_url, log, **options):
    """A server that has answered `health_url`. Its output goes to the file `log`."""
    with log.open("w") as output:
        server = subprocess.Popen(
            [*map(str, command)], stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 180
        with httpx.Client(trust_env=False) as client:
            while not _answers(client, health_url):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(client, url):
    with suppress(httpx.TransportError):
        return client.get(url).is_success
    return False


def with_own_scripts(**variables):
    """The environment of an activated virtual environment: MLflow finds uvicorn on PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PATH": path, **variables}


def python_with_only(requirements, folder, *, with_bitnas=False):
    """An interpreter that sees only these installed packages and what they require.

    `requirements` is a requirements file's text. `with_bitnas` adds bitnas, as with `--no-deps`.
    """
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    links = {}
    wanted = [Requirement(line) for line in requirements.splitlines() if line[:1].isalpha()]
    seen = set()
    while wanted:
        requirement = wanted.pop()
        if (key := (requirement.name, *requirement.extras)) in seen:
            continue
        seen.add(key)
        package = distribution(requirement.name)
        assert requirement.specifier.contains(package.version, prereleases=True), requirement
        record = package.read_text("RECORD").splitlines()
        tops = {line.split(",")[0].split("/")[0] for line in record}
        links |= {top: package.locate_file(top) for top in tops - {"..", "__pycache__"}}
        for other in map(Requirement, package.requires or []):
            extras = requirement.extras or {""}
            if not other.marker or any(other.marker.evaluate({"extra": each}) for each in extras):
                wanted.append(other)
    if with_bitnas:
        package = distribution("bitnas")
        metadata = f"bitnas-{package.version}.dist-info"
        links |= {"bitnas": Path(bitnas.__file__).parent, metadata: package.locate_file(metadata)}
    for name, target in links.items():
        (site / name).symlink_to(target)
    return folder / "bin" / "python"
