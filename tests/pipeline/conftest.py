import os
import shlex
import signal
from contextlib import chdir
from unittest.mock import patch

import pytest
from dvc.stage.exceptions import StageCmdFailedError

from tests.tracking.tools import run_here


def _run_stage_here(executable, command, *, cwd, env, **_):
    """In DVC's folder and environment, but with no imports to pay. The walkthrough has a shell."""
    program, *arguments = shlex.split(command)
    assert program == "bitnas"
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with chdir(cwd), patch.dict(os.environ, env, clear=True):
        status = run_here(*arguments)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if status:
        raise StageCmdFailedError(command, status)


@pytest.fixture(scope="module", autouse=True)
def _dvc_environment(tmp_path_factory):
    """Stages run in this process, and DVC ignores the developer's own configuration."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("dvc.stage.run._run", _run_stage_here)
        patched.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("dvc-site")))
        patched.setenv("DVC_GLOBAL_CONFIG_DIR", str(tmp_path_factory.mktemp("dvc-global")))
        yield
