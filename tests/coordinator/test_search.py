import csv
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import bitnas
from bitnas.coordinator.evaluation import out_of_fold_of
from bitnas.coordinator.threshold import set_threshold
from bitnas.engine import presets, resources
from bitnas.engine.clock import Clock
from bitnas.engine.dispatch import Dispatcher
from bitnas.engine.study import Study
from bitnas.errors import UserError
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE, OutOfFold
from bitnas.space import Space
from bitnas.space.scratch import EXTENDED_SPACE, PAPER_SPACE, ScratchDesign
from bitnas.tracking.loading import version_file
from bitnas.training.jobs import TrainingFailed
from tests.searches import all_runs, check_whole, finished_trials, local_client
from tests.support import draw_images, run_bitnas, write_class_folders
from tests.tracking.tools import write_levels


@pytest.fixture
def jobs(monkeypatch):
    """Every job that is sent to a worker."""
    sent, start = [], Dispatcher.start

    def record(dispatcher, job, then):
        sent.append(job)
        start(dispatcher, job, then)

    monkeypatch.setattr(Dispatcher, "start", record)
    return sent


def write_split(folder, test_seed=1):
    write_class_folders(folder / "train", per_class=40, size=12)
    write_class_folders(folder / "test", per_class=20, size=12, seed=test_seed)
    return folder


def test_the_main_job(project, search, jobs):
    result = search(write_split(project / "own"), name="squares", trials=5, epochs=6)
    assert (result.name, result.version, result.champion) == ("squares", 1, True)
    assert result.test["test_f1"] >= 0.9
    assert max(job.epochs for job in jobs) == 6
    check_whole(project, "squares", trials=5)

    rows = list(
        csv.DictReader(
            run_bitnas("predict", "squares", "own/test", cwd=project).stdout.splitlines()
        )
    )
    truth = [row["image"].startswith("positive") for row in rows]
    assert len(rows) == 40
    assert f1_score(truth, [row["label"] == "positive" for row in rows]) == result.test["test_f1"]

    assert sum(row["unfamiliar"] == "true" for row in rows) <= 4
    stripes = np.tile(np.array([0, 255], np.uint8), (12, 6))
    assert all(each.unfamiliar for each in bitnas.load("squares").predict([stripes, 0 * stripes]))

    client = local_client(project)
    parent = client.get_run(result.run_id).data
    assert parent.metrics["test_f1"] == result.test["test_f1"]
    assert {"seed", "sampler", "dataset_digest"} <= parent.params.keys()
    assert [
        m.value for m in client.get_metric_history(result.run_id, "best_f1")
    ] == result.best_so_far
    child = next(run for run in all_runs(client, "squares") if run.data.tags.get("trial") == "0")
    logged = {"f1", "accuracy", "precision", "recall", "loss", "parameters", "flops", "seconds"}
    assert logged <= child.data.metrics.keys()
    assert {"bits", *PAPER_SPACE.fields} <= child.data.params.keys()
    assert "report.html" in [each.path for each in client.list_artifacts(result.run_id)]
    assert "squares" in result.report.read_text()


def test_a_script_needs_no_main_guard_and_prints_no_library_noise(project):
    (project / "script.py").write_text(
        "import bitnas\n"
        "result = bitnas.search('data', trials=1, epochs=1, workers=1, test_fraction=0,\n"
        "    pretrained='none')\n"
        "print(result.test, len(bitnas.load(result.model).predict('data')))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout == "{} 120\n", done.stderr
    assert "The positive class is positive" in done.stderr
    assert not any(word in done.stderr.lower() for word in ("warn", "info", "mlflow", "lightning"))


def test_the_test_images_and_their_labels_cannot_change_the_model(project, search):
    first = search(write_split(project / "first"), trials=3)
    other = write_split(project / "other", test_seed=2)
    for old, new in (("positive", "swap"), ("negative", "positive"), ("swap", "negative")):
        (other / "test" / old).rename(other / "test" / new)
    Image.new("RGB", (90, 30), "red").save(other / "test" / "negative" / "colour.png")
    second = search(other, trials=3)
    assert first.test != second.test
    assert bitnas.load(first.name).graph == bitnas.load(second.name).graph


def test_shuffled_labels_score_at_chance(project, search):
    rng = np.random.default_rng(0)
    for index, image in enumerate(draw_images(np.arange(400) % 2, size=12)):
        folder = project / "shuffled" / rng.choice(["negative", "positive"])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    result = search("shuffled", test_fraction=0.5, epochs=3)
    assert not result.evaluation.beats_guessing
    assert result.test["test_auc_low"] < 0.5 < result.test["test_auc_high"]
    assert not result.champion
    assert "bitnas promote shuffled/1 --force" in result.verdict()[-1]
    assert "was not made the champion" in result.report.read_text()
    assert len(bitnas.load(result.model).predict("shuffled")) == 400


def test_a_rare_class_is_found_without_dropping_the_common_one(project, search, jobs):
    labels = np.arange(630) % 21 == 0
    for index, image in enumerate(draw_images(labels, size=12)):
        folder = project / "rare" / ("positive" if labels[index] else "negative")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    result = search("rare", trials=1, epochs=3)
    assert result.test["test_f1"] >= 0.8
    assert len(jobs[-1].folds[0].train) == 630 - result.evaluation.images


def test_size_and_recall_limits(project, search):
    # One in four positives is so faint that the threshold with the best F1 gives up on it.
    labels = np.arange(800) % 4 == 0
    faint = np.arange(800) % 16 == 0
    for index, image in enumerate(draw_images(labels & ~faint, size=12)):
        folder = project / "faint" / ("positive" if labels[index] else "negative")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    result = search("faint", trials=1, epochs=3, max_params=3000, min_recall=0.9, test_fraction=0.4)
    assert result.parameters <= 3000
    assert result.test["test_recall"] >= 0.9
    assert "The test met the required 0.9" in " ".join(result.verdict())
    assert "The test met the required 0.9" in result.report.read_text()
    assert bitnas.evaluate(result.model, "faint").evaluation == result.evaluation
    assert set_threshold(result.model, 0.6).evaluation.metrics["recall"].value < 0.9

    held = out_of_fold_of(result.model)
    assert [name.startswith("positive") for name in held.names] == held.labels.tolist()
    assert OutOfFold.parse(version_file(result.model, OUT_OF_FOLD_FILE), "").names == []


def test_many_classes_from_search_to_promotion(project, search):
    write_levels(project / "greys", {"dark": [40] * 30, "grey": [120] * 30, "light": [200] * 30})
    with pytest.raises(UserError, match="--min-recall needs a positive class"):
        search("greys", min_recall=0.9)
    first = search("greys", trials=1, epochs=8)
    assert (first.classes, first.champion) == (("dark", "grey", "light"), True)
    assert first.test["test_accuracy"] >= 0.9
    assert bitnas.evaluate("greys", "greys").evaluation == first.evaluation
    assert "Macro F1" in first.report.read_text()
    second = search("greys", trials=1, epochs=1, protocol="paper", test_fraction=0.2)
    assert (second.model, second.versions_judged) == ("greys/2", 2)
    assert "--test-fraction 0.2" in second.report.read_text()
    found = bitnas.promote("greys").comparison
    assert (found.candidate_f1, found.champion_f1) == (
        second.test["test_f1"],
        first.test["test_f1"],
    )


def test_a_rerun_returns_a_larger_budget_extends_and_a_change_starts_anew(
    project, search, jobs, monkeypatch
):
    first = search()
    trained = len(jobs)
    with monkeypatch.context() as finished:
        finished.setattr(resources, "start_workers", lambda _: pytest.fail("workers were started"))
        assert search(workers=1, device="cpu") == first
    assert len(jobs) == trained

    before = finished_trials(project, "data")
    longer = search(trials=3)
    assert (longer.run_id, longer.version, longer.champion) == (first.run_id, 2, False)
    assert finished_trials(project, "data")[:-1] == before
    assert search() == first

    reseeded = search(seed=1)
    write_class_folders(project / "data", per_class=2, size=12, seed=5)
    more_data = search()
    assert len({first.run_id, reseeded.run_id, more_data.run_id}) == 3
    assert (reseeded.trials, more_data.trials, more_data.version) == (2, 2, 4)


def test_a_search_stored_without_filter_multiples_opens_and_extends(project, search, monkeypatch):
    with monkeypatch.context() as earlier:
        unrounded = Space(ScratchDesign, EXTENDED_SPACE.fields, {"optimiser": "muon"})
        earlier.setattr(presets, "EXTENDED_SPACE", unrounded)
        first = search()
    for file in project.glob("mlruns/studies/data/*/*"):
        if file.suffix != ".safetensors":
            text, count = re.subn(r',\s*"filter_multiple":\s*1', "", file.read_text())
            assert count
            file.write_text(text)
    assert search() == first
    assert search(trials=3).version == 2
    designs = [trial["design"] for trial in finished_trials(project, "data")]
    assert [design.get("filter_multiple") for design in designs] == [None, None, 8]


def test_a_finished_search_follows_a_moved_folder(project, search, monkeypatch):
    first = search(trials=1)
    (project / "moved").mkdir()
    for folder in ("data", "mlruns"):
        shutil.move(project / folder, project / "moved")
    monkeypatch.chdir(project / "moved")
    again = search(trials=1)
    assert (again.run_id, again.version) == (first.run_id, 1)
    assert again.report.is_relative_to(project / "moved")
    assert not (project / "mlruns").exists()


def test_time_is_shared_out_so_that_the_search_ends_within_it(search, jobs, monkeypatch):
    # A clock that moves only as jobs are sent, so that the machine's load does not matter.
    monkeypatch.setattr(Clock, "spent", property(lambda _: sum(job.seconds for job in jobs) / 2))
    result = search(trials=None, time="5m", max_params=5000)
    assert result.trials >= 6
    assert 0.8 * 300 < sum(job.seconds for job in jobs) / 2 < 1.1 * 300


def test_a_repeated_design_is_trained_once(project, search, jobs, monkeypatch):
    lowest = vars(PAPER_SPACE.decode(dict.fromkeys(PAPER_SPACE.bit_names, 0)))
    # With no pooling layer, the pooling stride changes nothing.
    two_designs = PAPER_SPACE.fixing(
        {
            name: value
            for name, value in lowest.items()
            if name not in ("kernel_size", "pool_stride")
        }
    )
    monkeypatch.setattr(presets, "PAPER_SPACE", two_designs)
    assert search(protocol="paper", sampler="random", trials=12).trials == 12
    assert len(jobs) == 2
    children = [run for run in all_runs(local_client(project), "data") if "trial" in run.data.tags]
    assert [run.data.tags["outcome"] for run in children].count("cached") == 10
    assert all("f1" in run.data.metrics for run in children)


def with_learning_rates(*rates):
    return Space(ScratchDesign, {**PAPER_SPACE.fields, "learning_rate": rates}).fixing(
        {"conv_layers": 2}
    )


def test_a_trial_that_diverges_is_recorded_and_the_search_goes_on(project, search, monkeypatch):
    monkeypatch.setattr(presets, "PAPER_SPACE", with_learning_rates(0.01, 1e30))
    assert search(protocol="paper", trials=8).version == 1
    check_whole(project, "data", trials=8)
    failed = [run for run in all_runs(local_client(project), "data") if run.info.status == "FAILED"]
    assert 0 < len(failed) < 8
    assert all("diverged" in run.data.tags["error"] for run in failed)


def test_a_search_in_which_no_trial_works_says_why(search, monkeypatch):
    monkeypatch.setattr(presets, "PAPER_SPACE", with_learning_rates(1e30, 1e31))
    with pytest.raises(bitnas.BitnasError, match=r"None of the 2 trials.*diverged"):
        search(protocol="paper")
    monkeypatch.setattr(presets, "PAPER_SPACE", with_learning_rates(0.01, 0.02))
    assert search(protocol="paper").version == 1


def test_the_papers_protocol(project, search, jobs):
    write_class_folders(project / "uneven", per_class=100, size=12)
    for file in sorted((project / "uneven" / "positive").iterdir())[50:]:
        file.unlink()
    result = search("uneven", protocol="paper", trials=3)

    assert (result.members, result.threshold, len(jobs)) == (1, 0.5, 3)
    assert (result.evaluation.images, result.evaluation.positives) == (10, 5)
    assert result.validation_f1 == result.best_so_far[-1]
    for job in jobs:
        (fold,) = job.folds
        assert [np.bincount(job.labels[rows]).tolist() for rows in fold] == [[40, 40], [5, 5]]
        assert (job.design.augmentation, job.design.optimiser, job.least_auc) == (
            "none",
            "sgd",
            None,
        )
    for trial in finished_trials(project, "uneven"):
        assert (len(trial["bits"]), trial["fitness"]) == (29, trial["metrics"]["f1"])


@pytest.mark.parametrize("protocol", ["default", "paper"])
def test_a_winner_that_resizes_its_input_is_shipped_and_explained(project, search, protocol):
    folder = write_class_folders(project / "large", per_class=20, size=70)
    for file in sorted((folder / "positive").iterdir())[:8]:
        file.rename(folder / "negative" / file.name)
    result = search("large", protocol=protocol, trials=1, max_params=3000, test_fraction=0.5)
    assert result.design.resolution == 64
    assert "s0_00" in result.report.read_text()


def test_an_extension_with_no_time_left_registers_nothing(search, monkeypatch):
    first = search(time="1h", trials=1, epochs=5)
    monkeypatch.setattr(Clock, "spent", 3600.0)
    assert search(time="1h", trials=2, epochs=5) == first


def test_a_search_stopped_inside_a_batch_or_losing_a_refit_gives_the_same_model(
    search, monkeypatch
):
    search(trials=10, name="unbroken")
    ask, tell, start = Study.ask, Study.tell, Dispatcher.start
    upsets = {"ask", "tell", "refit"}

    def upset(name, condition):
        due = condition and name in upsets
        upsets.difference_update([name] * due)
        return due

    def asking(study, family):
        if upset("ask", study.asked == 8):
            raise KeyboardInterrupt
        return ask(study, family)

    def telling(study, trial):
        if upset("tell", len(study.finished) == 8):
            raise KeyboardInterrupt
        tell(study, trial)

    def starting(dispatcher, job, then):
        if upset("refit", not len(job.folds[0].validation)):
            return then(TrainingFailed("the worker process died"))
        return start(dispatcher, job, then)

    monkeypatch.setattr(Study, "ask", asking)
    monkeypatch.setattr(Study, "tell", telling)
    monkeypatch.setattr(Dispatcher, "start", starting)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            search(trials=10)
    search(trials=10)
    assert not upsets
    assert bitnas.load("data").graph == bitnas.load("unbroken").graph


def test_the_best_finalist_stays_when_time_cuts_its_retry_short(project, search, monkeypatch):
    start, cut = Dispatcher.start, []

    def starting(dispatcher, job, then):
        explored = finished_trials(project, "data")
        if len(explored) == 3 and not cut:
            cut.append(job.design)
            job = replace(job, epochs=0.01)
        return start(dispatcher, job, then)

    monkeypatch.setattr(Dispatcher, "start", starting)
    result = search(trials=3, epochs=4)
    best = max(finished_trials(project, "data"), key=lambda t: (t["fitness"], -t["number"]))
    assert result.design == cut[0] == ScratchDesign(**best["design"])


def test_mistakes_exit_2(project):
    assert "nowhere" in run_bitnas("search", "nowhere", cwd=project, expect=2).stderr
    assert "--time" in run_bitnas("search", "data", "--time", "soon", cwd=project, expect=2).stderr
    no_card = ("search", "data", "--pretrained", "none", "--device", "cuda:99", "--workers", 1)
    assert "cuda:99" in run_bitnas(*no_card, cwd=project, expect=2).stderr
