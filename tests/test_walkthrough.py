"""The commands of docs/walkthrough.md, run as they are printed but for the budget and ports."""

import csv
import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from PIL import Image

import bitnas
from bitnas.data.versioning import dvc_hash
from tests.serving.tools import running, with_own_scripts
from tests.support import draw_images, free_port, write_class_folders


def commands_on(page):
    text = page.read_text(encoding="utf-8").replace(
        "--time 10m", "--trials 1 --epochs 10 --workers 1 --pretrained none"
    )
    for port in set(re.findall(r"--port (\d+)", text)):
        text = re.sub(rf"\b{port}\b", str(free_port()), text)
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def write_xrays(folder, per_class, seed):
    write_class_folders(folder, per_class, seed=seed)
    (folder / "negative").rename(folder / "NORMAL")
    (folder / "positive").rename(folder / "PNEUMONIA")


@pytest.mark.skipif(shutil.which("curl") is None, reason="curl is not installed")
def test_the_walkthrough_leads_from_images_to_a_served_champion(
    tmp_path, monkeypatch, pytestconfig
):
    project = tmp_path / "project"
    write_xrays(project / "xrays", per_class=30, seed=0)
    write_xrays(project / "may", per_class=100, seed=1)
    Image.fromarray(draw_images([1], seed=2)[0]).save(project / "new.png")
    monkeypatch.chdir(project)
    env = with_own_scripts(
        DVC_SITE_CACHE_DIR=str(tmp_path / "dvc-site"),
        DVC_GLOBAL_CONFIG_DIR=str(tmp_path / "dvc-global"),
        no_proxy="127.0.0.1",
    )
    states_of_the_data, results, urls = [], {}, {}

    with ExitStack() as servers:
        for command in commands_on(pytestconfig.rootpath / "docs/walkthrough.md"):
            step = command[command[0] == "bitnas"]
            if "--port" in command:
                urls[step] = f"http://127.0.0.1:{command[command.index('--port') + 1]}"
                log = tmp_path / f"{step}.log"
                servers.enter_context(running(command, f"{urls[step]}/health", log, env=env))
                continue
            done = results[step] = subprocess.run(command, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            assert not re.search("traceback|warning", done.stderr, re.IGNORECASE), done.stderr
            if step == "search":
                states_of_the_data.append(dvc_hash(project / "xrays"))
        registry = f"{urls['ui']}/api/2.0/mlflow/model-versions/search"
        versions = httpx.get(registry, trust_env=False, timeout=60).json()["model_versions"]

    tags = {v["version"]: {tag["key"]: tag["value"] for tag in v["tags"]} for v in versions}
    assert [tags[number]["dvc_hash"] for number in sorted(tags)] == states_of_the_data
    for state in states_of_the_data:
        assert (project / ".dvc/cache/files/md5" / state[:2] / state[2:]).is_file()
    for number in tags:
        report = (project / f"mlruns/reports/xrays/version-{number}.html").read_text("utf-8")
        assert "Its Grad-CAM map" in report or "made no mistake" in report
    assert "Scored xrays/1 on all 200 images" in results["evaluate"].stderr

    # The first version's test images are still test images, so its own score is the one to beat.
    verdict = results["promote"].stdout
    assert f"against {float(tags['1']['test_f1']):.3f} on 12 images" in verdict
    assert verdict.startswith("xrays/2 is now the champion in place of xrays/1")
    champion = bitnas.load("xrays/2")
    assert "Serving xrays/2 on" in (tmp_path / "serve.log").read_text()
    (expected,) = champion.predict("new.png")
    served = json.loads(results["curl"].stdout)
    assert (served["label"], served["probability"]) == (expected.label, expected.probability)
    (row,) = csv.DictReader(results["predict"].stdout.splitlines())
    assert row["label"] == expected.label
    assert float(row["probability"]) == pytest.approx(expected.probability)
    exported = bitnas.load("xrays.onnx")
    assert (exported.version, exported.predict("new.png")) == (2, [expected])
