import io
import subprocess
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from dvc.cli import main
from dvc.repo import Repo
from ruamel.yaml import YAML

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    return output


def dvc(*arguments, cwd, succeeds=True):
    """DVC's command line in this process. Returns what its stages printed."""
    with chdir(cwd), redirect_stdout(output := io.StringIO()), redirect_stderr(output):
        status = main(list(arguments))
    assert (status == 0) == succeeds, output.getvalue()
    assert "Traceback" not in output.getvalue()
    return output.getvalue()


def reproduce(project, *targets):
    """The stages that `dvc repro` runs."""
    with opened(project) as repo:
        return [stage.addressing for stage in repo.reproduce(targets or "dvc.yaml") if stage.cmd]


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
