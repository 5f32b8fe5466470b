import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bitnas
from bitnas.coordinator.promotion import promote
from bitnas.data.prepare import prepare
from bitnas.errors import UserError
from bitnas.settings import DataSettings
from bitnas.tracking.loading import load_with_provenance
from bitnas.tracking.provenance import Provenance
from tests.support import write_class_folders
from tests.tracking.tools import add_version, open_run, run_here, write_levels


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return open_run()


def stored(images, wrong=(), trained=(), groups=None, relabelled=()):
    """Test predictions for numbered images, of which the odd ones are positive."""
    images = np.array(images)
    labels = (images % 2 == 1) ^ np.isin(images, relabelled)
    return Provenance(
        trained_image_ids=[f"image{n}" for n in trained],
        trained_group_ids=[],
        test_image_ids=[f"image{n}" for n in images],
        test_labels=labels.astype(np.uint8),
        test_probabilities=np.where(labels ^ np.isin(images, wrong), 0.9, 0.1),
        test_groups=images if groups is None else groups,
    )


def champion():
    return load_with_provenance("xray").title


def moves(run, version):
    tags = run.store.client.get_model_version("xray", str(version)).tags
    return [tags[key] for key in sorted(tags) if key.startswith("move ")]


def test_only_shared_images_count_whatever_their_order(run):
    add_version(run, "one", stored(range(40), wrong=[1, 3]))
    # Worse over its whole test split, but better on the images that both were tested on.
    add_version(run, "two", stored(range(79, -1, -1), wrong=range(41, 80, 2)))
    verdict = promote("xray")
    assert (verdict.outcome, verdict.champion, champion()) == ("promoted", 2, "xray/2")
    assert verdict.comparison.images == 40
    assert verdict.comparison.difference.value == pytest.approx(1 - 36 / 38)
    assert "in place of version 1" in moves(run, 2)[0]
    assert "difference +0.053" in moves(run, 2)[0]
    assert moves(run, 1)[1].startswith("gave way to version 2")
    assert promote("xray").outcome == "unchanged"


def test_a_tie_is_promoted_and_each_model_keeps_its_threshold(run):
    add_version(run, "one", stored(range(20)))
    add_version(run, "two", stored(range(20)), threshold=0.95)
    add_version(run, "three", stored(range(20)), threshold=0.2)
    assert promote("xray", version=2).outcome == "worse"
    assert promote("xray").outcome == "promoted"


def test_a_group_that_the_champion_trained_on_is_left_out(run):
    add_version(run, "one", stored(range(1, 40), trained=[0]))
    add_version(run, "two", stored(range(40), wrong=[1, 2, 3], groups=np.arange(40) // 4))
    verdict = promote("xray")
    assert (verdict.outcome, verdict.comparison.images) == ("promoted", 36)


def test_the_newer_versions_labels_count(run):
    add_version(run, "one", stored(range(20)))
    add_version(run, "two", stored(range(20), relabelled=[0, 1]))
    assert promote("xray").comparison.champion_f1 == pytest.approx(0.9)
    assert promote("xray", version=1).outcome == "worse"


def test_only_the_command_turns_a_refusal_into_a_failure(run, capsys):
    add_version(run, "one", stored(range(40)))
    add_version(run, "two", stored(range(40), wrong=range(10)))
    assert promote("xray").refused
    assert run_here("promote", "xray") == 1
    out = capsys.readouterr().out
    assert "xray/1 stays the champion" in out
    assert "difference -0.250 (95% interval -0." in out
    assert (champion(), moves(run, 2)) == ("xray/1", [])

    assert run_here("promote", "xray", "--force", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["outcome"], result["champion"], result["previous"]) == ("forced", 2, 1)
    assert "forced, although it is worse" in moves(run, 2)[0]
    for mistake in (["--version", "9"], ["--rollback", "--force"], ["--positive", "a"]):
        assert run_here("promote", "xray", *mistake) == 2
    assert run_here("promote", "nothing") == 2
    assert champion() == "xray/2"


def test_a_version_is_named_as_in_the_other_commands(run):
    for key in ("one", "two", "three"):
        add_version(run, key, stored(range(20)))
    assert promote("xray/2").champion == 2
    for name, version in (("xray/2", 3), ("models:/xray@champion", None)):
        with pytest.raises(UserError, match="Give NAME"):
            promote(name, version=version)


def test_rollbacks_undo_the_promotions_one_by_one(run):
    for key in ("one", "two", "three", "four"):
        add_version(run, key, stored(range(20)))
    for version in (2, 1, 3, 4):
        promote("xray", version=version)
    run.store.client.delete_model_version("xray", "3")
    assert [promote("xray", rollback=True).champion for _ in range(3)] == [1, 2, 1]
    assert moves(run, 4)[-1] == "gave way to version 1: rolled back"
    with pytest.raises(UserError, match="no earlier champion"):
        promote("xray", rollback=True)
    assert champion() == "xray/1"


def test_changed_data_needs_a_dataset_to_compare_on(run):
    data = write_class_folders(Path("data"), per_class=30)
    ids = prepare(data, DataSettings(test_fraction=0), state=Path.cwd(), name=None).development
    old, new = stored(range(40)), stored(range(36, 76))
    old.trained_image_ids, new.trained_image_ids = ids.image_ids[:5], ids.image_ids[-7:]
    add_version(run, "one", old, slope=-0.5)
    add_version(run, "two", new, height=8, width=12, channels=3)

    verdict = promote("xray")
    assert (verdict.outcome, verdict.champion) == ("incomparable", 1)
    assert "share 4 images" in str(verdict)
    assert "--data" in str(verdict)
    verdict = promote("xray", data=data)
    assert (verdict.outcome, verdict.comparison.images) == ("promoted", 48)
    assert verdict.comparison.candidate_f1 > 0.8 > 0.2 > verdict.comparison.champion_f1
    assert run_here("promote", "xray", "--version", "1", "--data", "data") == 1


def test_models_that_detect_different_classes_are_not_compared(run):
    add_version(run, "one", stored(range(40)))
    add_version(run, "two", stored(range(40)), classes=("positive", "negative"))
    assert "it detects 'negative' and the champion detects 'positive'" in str(promote("xray"))
    assert champion() == "xray/1"


def test_a_broken_version_can_be_replaced_but_never_promoted(run):
    add_version(run, "one", stored(range(20)))
    shutil.rmtree("mlruns/artifacts")
    add_version(run, "two", stored(range(20)))
    assert promote("xray").outcome == "incomparable"
    assert promote("xray", force=True).champion == 2
    for options in ({"version": 1, "force": True}, {"rollback": True}):
        with pytest.raises(UserError, match="files are gone"):
            promote("xray", **options)
    assert champion() == "xray/2"

    run.store.client.delete_registered_model_alias("xray", "champion")
    assert promote("xray").outcome == "promoted"


def test_the_patients_of_an_ungrouped_champion_are_left_out(run):
    # The champion trained on image 100. Groups then tie it to test images, so it is dropped.
    add_version(run, "one", stored(range(40), trained=[100, 101]))
    grouped = stored(range(40), wrong=[0, 1, 2, 3], trained=[101], groups=np.arange(40) // 4)
    grouped.trained_group_ids = ["other"]
    add_version(run, "unrecorded", grouped)
    grouped.image_groups = {f"image{n}": [f"patient{n % 100 // 4}"] for n in [*range(40), 100]}
    add_version(run, "recorded", grouped)
    assert "only one was searched with groups" in str(promote("xray/2"))
    verdict = promote("xray/3")
    assert (verdict.outcome, verdict.comparison.images) == ("promoted", 36)


def test_the_champions_required_recall_binds_its_successors(run):
    add_version(run, "screening", stored(range(80), wrong=range(0, 60, 2)), min_recall=0.95)
    add_version(run, "as safe", stored(range(80), wrong=[1, *range(0, 50, 2)]))
    add_version(run, "precise", stored(range(80), wrong=range(1, 20, 2)))
    add_version(run, "own", stored(range(80), wrong=range(1, 20, 2)), min_recall=0.7)
    verdict = bitnas.promote("xray/3")
    assert verdict.comparison.difference.value > 0
    assert (verdict.outcome, verdict.required_recall) == ("low recall", 0.95)
    assert re.search(r"\n  Recall +0.750 +1.000\n", str(verdict))
    assert "has now judged 4 versions" in str(verdict)
    assert promote("xray/3", force=True, dry_run=True).outcome == "forced"
    assert [promote(f"xray/{n}").outcome for n in (2, 3, 4)] == [
        "promoted",
        "low recall",
        "promoted",
    ]


def test_the_first_releases_required_recall_is_found_on_its_run(run):
    screening = open_run(key="old", params={"min_recall": 0.95})
    add_version(screening, "one", stored(range(80), wrong=range(0, 60, 2)))
    add_version(run, "two", stored(range(80), wrong=range(1, 20, 2)))
    assert promote("xray").outcome == "low recall"


def test_another_metric_can_decide_and_a_dry_run_moves_nothing(run, capsys):
    add_version(run, "one", stored(range(40), wrong=[1]))
    add_version(run, "two", stored(range(40), wrong=[0, 2, 4]))
    assert run_here("promote", "xray", "--dry-run") == 1
    assert run_here("promote", "xray", "--metric", "recall", "--dry-run") == 0
    assert "would become the champion in place of xray/1: it is at least as good, Recall 1.000" in (
        capsys.readouterr().out
    )
    assert (champion(), moves(run, 2)) == ("xray/1", [])
    for metric in ("speed", "balanced_accuracy"):
        assert run_here("promote", "xray", "--metric", metric) == 2
    assert promote("xray", metric="recall").champion == 2


def test_a_guessing_model_is_champion_only_by_force(run):
    guessing = replace(stored(range(20)), shows_skill=False)
    assert not add_version(run, "one", guessing).champion
    verdict = promote("xray")
    assert (verdict.outcome, verdict.champion) == ("guessing", None)
    assert promote("xray", force=True).champion == 1


def among(classes, truth, called):
    """Stored predictions of one image for each letter of `truth`. Each letter is a class."""
    known = [row for row, name in enumerate(truth) if name in classes]
    labels, answers = ([classes.index(text[row]) for row in known] for text in (truth, called))
    certain = np.eye(len(classes))[answers]
    images = [f"image{row}" for row in known]
    return Provenance(
        [], [], images, labels, certain[:, 1] if len(classes) == 2 else certain, known
    )


def test_versions_with_other_classes_are_compared_on_those_they_share(run):
    truth = "abc" * 10 + "d" * 10
    add_version(run, "two", among("ba", truth, "b" + truth[1:]), classes=tuple("ba"))
    add_version(run, "three", among("abc", truth, "c" + truth[1:]), classes=tuple("abc"))
    add_version(run, "four", among("dcba", truth, truth[:30] + "a" * 10), classes=tuple("dcba"))
    tied, better, smaller = promote("xray/2"), promote("xray/3"), promote("xray/2")
    assert (tied.outcome, tied.comparison.images) == ("promoted", 20)
    assert tied.comparison.candidate["recall"] == 0.9
    assert (better.outcome, better.comparison.images) == ("promoted", 30)
    assert (better.comparison.candidate_f1, better.comparison.champion["accuracy"]) == (1, 29 / 30)
    assert smaller.outcome == "drops a class"
    assert "lacks the champion's d" in str(smaller)
    assert promote("xray/2", force=True).champion == 2


def test_versions_with_other_classes_are_compared_on_data(run):
    add_version(run, "one", classes=("dark", "grey", "light"), levels=[30, 130, 150])
    add_version(run, "two", classes=("white", "light", "grey", "dark"), levels=[220, 150, 90, 30])
    levels = {"dark": [30] * 8, "grey": [70] * 4 + [90] * 4, "light": [150] * 8, "white": [220] * 8}
    write_levels(Path("new"), levels)
    found = promote("xray", data="new").comparison
    assert (found.images, found.candidate["accuracy"], found.champion["accuracy"]) == (
        24,
        1,
        20 / 24,
    )
