"""Searches with the smallest real backbone."""

import json
import shutil
import socket

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import bitnas
from bitnas.engine import steps
from bitnas.engine.dispatch import Dispatcher
from bitnas.engine.plan import FeaturePlanner
from bitnas.engine.study import Study
from bitnas.space.pretrained import BACKBONES, PretrainedDesign
from bitnas.training.jobs import Extraction
from tests.searches import all_runs, finished_trials, local_client
from tests.support import draw_images, run_bitnas, write_class_folders
from tests.tracking.tools import run_here

SMALLEST = BACKBONES[0]


@pytest.fixture
def search(search, project):
    shutil.rmtree(project / "data")
    write_class_folders(project / "data", per_class=25, size=24)
    return lambda *data, **options: search(*data, **{"pretrained": SMALLEST.model} | options)


@pytest.fixture
def extracted(monkeypatch):
    """How many images each extraction job was sent."""
    counts, call = [], Dispatcher.call

    def record(dispatcher, task, job, *rest):
        counts.extend([len(job.rows)] if isinstance(job, Extraction) else [])
        call(dispatcher, task, job, *rest)

    monkeypatch.setattr(Dispatcher, "call", record)
    return counts


def test_one_search_holds_both_families_and_ships_one_graph(project, search):
    result = search(trials=12, seed=1)
    trials = finished_trials(project, "data")
    assert sorted(trial["number"] for trial in trials) == [*range(12)]
    kinds = {trial["design"].get("tuning", "scratch") for trial in trials if trial["fitness"]}
    assert {"none", "scratch"} <= kinds and kinds & {"last", "all"}
    tuned = [t["design"] for t in trials if t["design"].get("tuning") in ("last", "all")]
    assert len({(each["depth"], each["levels"], each["pools"]) for each in tuned}) == 1
    runs = [run for run in all_runs(local_client(project), "data") if "trial" in run.data.tags]
    assert len(runs) == 12 and all("f1" in run.data.metrics for run in runs)
    assert {run.data.tags["family"] for run in runs} == {"pretrained", "scratch"}

    assert result.test["test_f1"] >= 0.9
    session = onnxruntime.InferenceSession(bitnas.load(result.model).graph)
    assert [each.type for each in session.get_inputs()] == ["tensor(uint8)"]
    blank_and_real = [np.full((24, 24), 255, np.uint8), *draw_images([0, 1] * 10, 24, seed=9)]
    flags = [each.unfamiliar for each in bitnas.load(result.model).predict(blank_and_real)]
    assert flags[0] and sum(flags[1:]) <= 2
    page = result.report.read_text()
    assert SMALLEST.source.revision[:7] in page and SMALLEST.source.licence in page


def test_features_are_computed_once_even_across_a_kill_and_new_images(
    project, search, extracted, monkeypatch
):
    def stop(study, trial):
        raise KeyboardInterrupt

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(Study, "tell", stop)
        search(trials=1, test_fraction=0)
    assert search(trials=1, test_fraction=0).trials == 1
    assert sum(extracted) == 50

    write_class_folders(project / "data", per_class=2, size=24, seed=5)
    shard = max(project.glob("mlruns/features/v1/*/*"), key=lambda file: file.stat().st_size)
    search(trials=1, test_fraction=0)
    assert sum(extracted) == 54

    cut = search(trials=1, test_fraction=0, max_params=400_000)
    assert cut.shows_skill and cut.design.cut == 3 and sum(extracted) == 54

    shard.write_bytes(shard.read_bytes()[:-10])
    assert search(trials=1, test_fraction=0, seed=1).shows_skill
    assert 54 < sum(extracted) < 104


@pytest.mark.parametrize("pretrained", [SMALLEST.model, "none"])
def test_the_shipped_model_keeps_to_both_limits(search, pretrained, monkeypatch):
    # Estimates that are far too low, so that the measured graph has to be cut down again.
    monkeypatch.setattr(steps, "core_pace", lambda: 0.3)
    result = search(trials=1, max_params=400_000, max_latency="2.5ms", pretrained=pretrained)
    assert result.parameters <= 400_000
    assert result.latency_ms <= 2.5
    assert result.design.family == ("scratch" if pretrained == "none" else "pretrained")


def test_a_search_goes_on_when_no_fine_tuning_is_within_the_limits(project, search, monkeypatch):
    cost = PretrainedDesign.cost

    def slow_if_tuned(design, signature):  # as when only the frozen form runs in integers
        return cost(design, signature)._replace(latency=1e6 if design.trains else 1.0)

    monkeypatch.setattr(PretrainedDesign, "cost", slow_if_tuned)
    monkeypatch.setattr(FeaturePlanner, "frozen_trials", 1)
    search(trials=24, epochs=1, max_latency="100ms")
    designs = [trial["design"] for trial in finished_trials(project, "data")]
    assert {design.get("tuning", "scratch") for design in designs} == {"none", "scratch"}


def test_a_file_of_weights_gives_three_classes_a_column_each(project, search):
    from huggingface_hub import hf_hub_download

    source = SMALLEST.source
    weights = hf_hub_download(source.name, "model.safetensors", revision=source.revision)
    (project / "own").mkdir()
    shutil.copy(weights, project / "own/mine.safetensors")
    with pytest.raises(bitnas.UserError, match="mine: timm has no such model"):
        search(pretrained="own/mine.safetensors")
    (project / "own/config.json").write_text(json.dumps({"architecture": "mobilenetv4_conv_small"}))

    rng, labels = np.random.default_rng(0), np.arange(45) % 3
    images = rng.integers(0, 120, (45, 24, 24, 3), np.uint8)
    images[np.arange(45), 4:20, 4:20, labels] += 130
    np.savez(project / "colours.npz", images=images, labels=labels)
    result = search("colours.npz", pretrained="own/mine.safetensors", trials=1)
    assert (result.design.source.name, result.test["test_f1"]) == ("mine.safetensors", 1.0)
    assert bitnas.load(result.model).predict_proba(list(images[:3])).argmax(1).tolist() == [0, 1, 2]
    Image.fromarray(images[0]).save("red.png")
    assert run_bitnas("explain", result.model, "red.png", cwd=project).stderr == ""
    (project / "own").rename("moved")
    assert run_here("explain", result.model, "red.png") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pretrained": "weights.pth"}, "only .safetensors"),
        ({"pretrained": "gone.safetensors"}, "No such file"),
        ({"pretrained": "no_such_net"}, "timm has no such model"),
        ({"max_params": 2000}, "cannot be cut down"),
        ({"max_latency": "soon"}, "such as 5ms"),
    ],
)
def test_mistakes_name_their_cause(search, options, message):
    with pytest.raises(bitnas.UserError, match=message):
        search(**options)


def test_a_hub_that_never_answers_leads_to_a_search_from_scratch(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", str(project / "empty"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        options = ("--trials", 1, "--epochs", 1, "--workers", 1, "--json")
        done = run_bitnas("search", "data", *options, cwd=project)
    note = "so this search trained from scratch"
    assert note in done.stderr
    assert note in (project / "mlruns/reports/data/version-1.html").read_text()
    assert "conv_layers" in finished_trials(project, "data")[0]["design"]
