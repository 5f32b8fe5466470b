import re
import subprocess
from contextlib import chdir, contextmanager
from pathlib import Path

from dvc.repo import Repo
from ruamel.yaml import YAML

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd, succeeds=True):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    return output


def stages_run(output):
    return re.findall(r"Running stage '(.+?)'", output)


def read_yaml(file):
    return YAML(typ="safe").load(file)


@contextmanager
def editing(file):
    content = YAML().load(file)
    yield content
    YAML().dump(content, file)


@contextmanager
def opened(project):
    """DVC in this process, which saves a second of imports for each command."""
    with chdir(project), Repo() as repo:
        yield repo
