import json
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
WINDOW = {"width": 1440, "height": 720}  # of a laptop
STORED_VIEW = 'MLflowLocalStorage-1.1-ExperimentPage-["2"]-ReactComponentState'
OLD_PINS = json.dumps({"runsPinned": ["an old pin"], "selectedColumns": ["metrics.`f1`"]})


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """`bitnas ui` on a store that was moved after its search. Yields the process and its URL."""
    old = tmp_path_factory.mktemp("ui") / "old"
    old.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(old)
        open_run("earlier").end("FINISHED")
        for key in ("first", "second", "third"):
            run = open_run(key=key)
            # The earlier searches have the better scores.
            for number in range(4) if key == "third" else (5, 8):
                record = trial(number)
                record.params |= {"bits": f"1{number:040b}"}
                record.metrics = {"auc": 0.5, "latency_ms": 31.5, **record.metrics}
                run.log_trial(record)
            (report := old / "report.html").write_text(f"<h1>The {key} report</h1>")
            run.log_file(report)
            run.conclude(["It is *good*."], [("scratch", 1), ("scratch", 3)])
            run.end("FINISHED")
        add_version(run)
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
def test_the_ui_opens_on_the_latest_search_with_its_winner_first(ui):
    _, url = ui
    hosts = set()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport=WINDOW)
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.set_default_timeout(40_000)
        page.add_init_script(f"localStorage[{STORED_VIEW!r}] ??= {OLD_PINS!r}")
        page.goto(url)
        ids = []
        for row, name in enumerate(["a search", *(f"trial {n:04}" for n in (1, 3, 2, 0))]):
            link = page.locator(f'[row-index="{row}"]').get_by_role("link", name=name)
            ids.append(link.get_attribute("href").rpartition("/")[2])
        expect(page.locator('[row-index="5"]')).to_have_count(0)
        expect(page.locator('[row-index="1"]').get_by_text("winner")).to_be_in_viewport()
        expect(page.locator('[row-index="3"]').get_by_text("0.74")).to_be_visible()
        expect(page.locator('[row-index="3"]').get_by_text("31.5")).to_be_visible()
        expect(page.locator("[data-assistant-ui]:visible")).to_have_count(0)
        assert "an old pin" not in page.evaluate(f"localStorage[{STORED_VIEW!r}]")

        page.goto(f'{url}#/compare-runs?runs={json.dumps(ids[1:])}&experiments=["2"]')
        page.locator('.axis-title[data-unformatted*="f1"]').wait_for()
        page.get_by_role("cell", name="1000 0000 0000").first.wait_for()

        page.goto(f"{url}#/experiments/2/runs/{ids[0]}")
        page.get_by_text("It is *good*.").wait_for()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="a page of its own").click()
        opened.value.get_by_role("heading", name="The third report").wait_for()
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
