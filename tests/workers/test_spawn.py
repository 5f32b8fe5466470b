"""Workers started as on macOS and Windows."""

import sys

import psutil

from tests.searches import finished_trials, is_alive, wait_until
from tests.support import write_class_folders

SCRIPT = """
import bitnas
from bitnas.workers import launcher

launcher.START_METHOD = "spawn"
print("started", file=open("starts.txt", "a"), flush=True)
bitnas.search("data", time="1h", epochs=1, workers=1, pretrained="none")
"""


def test_a_script_needs_no_main_guard_and_its_workers_die_with_it(tmp_path):
    write_class_folders(tmp_path / "data", size=12)
    (tmp_path / "script.py").write_text(SCRIPT)
    with psutil.Popen([sys.executable, "script.py"], cwd=tmp_path) as script:
        try:
            wait_until(lambda: finished_trials(tmp_path, "data") or script.poll() is not None)
            (worker,) = script.children(recursive=True)
        finally:
            script.kill()
    wait_until(lambda: not is_alive(worker))
    assert finished_trials(tmp_path, "data")[0]["error"] is None
    assert (tmp_path / "starts.txt").read_text() == "started\n"
