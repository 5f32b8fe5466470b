import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def _dvc_environment(tmp_path_factory):
    """Stages find `bitnas` on PATH, and DVC ignores the developer's own configuration."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("dvc-site")))
        patch.setenv("DVC_GLOBAL_CONFIG_DIR", str(tmp_path_factory.mktemp("dvc-global")))
        yield
