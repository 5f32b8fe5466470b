"""The commands of docs/walkthrough.md, run as they are printed but for the budget and ports."""

import csv
import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from mlflow import MlflowClient
from PIL import Image
from playwright.sync_api import sync_playwright

import bitnas
from bitnas.data.versioning import dvc_hash
from tests.serving.tools import running, with_own_scripts
from tests.support import draw_images, free_port

CHROMIUM = shutil.which("chromium")
KINDS = ("good", "scratch", "good", "dent")
MISFILED = range(0, 8, 2)  # good parts that lie in scratch/


def commands_on(page):
    text = page.read_text(encoding="utf-8").replace(
        "--time 5m", "--trials 1 --epochs 10 --workers 1 --pretrained none"
    )
    for port in set(re.findall(r"--port (\d+)", text)):
        text = re.sub(rf"\b{port}\b", str(free_port()), text)
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def write_parts(folder, count, seed, misfiled=()):
    for number, image in enumerate(draw_images([n % 2 for n in range(count)], seed=seed)):
        path = folder / ("scratch" if number in misfiled else KINDS[number % 4]) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def correct_labels(file, images):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        page.goto(file.as_uri())
        for image in images:
            page.get_by_label(f"Label of {image}").select_option("good")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(download.value.suggested_filename)


@pytest.mark.skipif(not (CHROMIUM and shutil.which("curl")), reason="It needs Chromium and curl")
def test_the_walkthrough_leads_from_images_to_a_served_champion(
    tmp_path, monkeypatch, pytestconfig
):
    project = tmp_path / "project"
    write_parts(project / "parts", 120, seed=0, misfiled=MISFILED)
    write_parts(project / "may", 20, seed=1)
    Image.fromarray(draw_images([1], seed=2)[0]).save(project / "new.png")
    monkeypatch.chdir(project)
    env = with_own_scripts(
        DVC_SITE_CACHE_DIR=str(tmp_path / "dvc-site"),
        DVC_GLOBAL_CONFIG_DIR=str(tmp_path / "dvc-global"),
        no_proxy="127.0.0.1",
    )
    results = {}

    with ExitStack() as servers:
        for command in commands_on(pytestconfig.rootpath / "docs/walkthrough.md"):
            step = command[command[0] == "bitnas"]
            if step == "serve":
                health = f"http://127.0.0.1:{command[-1]}/health"
                servers.enter_context(running(command, health, tmp_path / "serve.log", env=env))
                continue
            done = results[step] = subprocess.run(command, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            assert not re.search("traceback|warning", done.stderr, re.IGNORECASE), done.stderr
            if step == "review":
                ranked = [row["image"] for row in csv.DictReader(done.stdout.splitlines())]
                wrong = {f"scratch/{number}.png" for number in MISFILED}.intersection(ranked)
                assert wrong and wrong <= set(ranked[:12])
                correct_labels(Path(re.search("Pictures: (.+)", done.stderr)[1]), wrong)

    versions = MlflowClient(f"sqlite:///{project}/mlruns/mlflow.db").search_model_versions()
    tags = {int(each.version): each.tags for each in versions}
    state = dvc_hash(project / "parts")
    assert tags[1]["dvc_hash"] == tags[2]["dvc_hash"] == state
    assert (project / ".dvc/cache/files/md5" / state[:2] / state[2:]).is_file()
    assert f"good {60 - len(MISFILED) + len(wrong)}," in results["search"].stderr
    for number in tags:
        report = (project / f"mlruns/reports/parts/version-{number}.html").read_text("utf-8")
        assert "Its heat map" in report or "made no mistake" in report
    assert "Scored parts/2 on all 20 images" in results["evaluate"].stderr

    # The first version's test images are still test images, so its own score is the one to beat.
    verdict = results["promote"].stdout
    assert f"against {float(tags[1]['test_f1']):.3f} on {120 - len(ranked)} images" in verdict
    assert verdict.startswith("parts/2 is now the champion in place of parts/1")
    champion = bitnas.load("parts/2")
    assert "Serving parts/2 on" in (tmp_path / "serve.log").read_text()
    (expected,) = champion.predict("new.png")
    served = json.loads(results["curl"].stdout)
    assert (served["label"], served["probability"]) == (expected.label, expected.probability)
    (row,) = csv.DictReader(results["predict"].stdout.splitlines())
    assert row["label"] == expected.label
    assert float(row["probability"]) == pytest.approx(expected.probability)
    exported = bitnas.load("parts.onnx")
    assert (exported.version, exported.predict("new.png")) == (2, [expected])
