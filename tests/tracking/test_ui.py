import shutil
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from bitnas.cli.listening import listen_from
from tests.support import BITNAS
from tests.tracking.tools import add_version, open_run, run_here, trial

CHROMIUM = shutil.which("chromium")


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """`bitnas ui` on a store that was moved after its search. Yields the process and its URL."""
    old = tmp_path_factory.mktemp("ui") / "old"
    old.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(old)
        open_run("earlier").end("FINISHED")
        run = open_run()
        for number in range(4):
            run.log_trial(trial(number))
        add_version(run)
        run.end("FINISHED")
    with subprocess.Popen(
        [*BITNAS, "ui", "--port", "0"],
        cwd=old.rename(old.with_name("new 100%")),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30) == ("", "Ctrl-C stops the UI.\n")
        finally:
            process.kill()


def test_the_ui_is_one_process_on_loopback(ui):
    process, url = ui
    query = {"name": "xray", "version": 1, "path": "weights.safetensors"}
    answer = httpx.get(f"{url}model-versions/get-artifact", params=query, timeout=60)
    assert answer.content == b"weights"
    server = psutil.Process(process.pid)
    assert server.children(recursive=True) == []
    assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_the_ui_opens_on_the_latest_search_with_the_best_trial_first(ui):
    _, url = ui
    hosts = set()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto(url)
        for row, name in enumerate(["a search", "trial 0002", "trial 0001", "trial 0003"]):
            link = page.locator(f'[row-index="{row}"]').get_by_role("link", name=name)
            expect(link).to_be_visible(timeout=90_000)
        expect(page.locator('[row-index="1"]').get_by_text("0.74")).to_be_visible()
    assert hosts - {None} == {"127.0.0.1"}


def test_the_default_moves_on_from_a_taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with listen_from(port) as found:
            assert found.getsockname()[0] == "127.0.0.1" and found.getsockname()[1] != port


def test_a_busy_port_is_explained(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run_here("ui", "--port", taken.getsockname()[1]) == 2
    assert "Choose another --port" in capsys.readouterr().err
