import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import norm

from bitnas.errors import UserError
from bitnas.model.evidence import HeldOut, recall_target, shows_skill
from bitnas.model.metrics import Estimate
from bitnas.model.out_of_fold import OutOfFold


def held_out(per_class, seed, separation=2.0, copies=1):
    """The positives' logits are normal about `separation`, and the negatives' about 0."""
    labels = np.repeat(np.arange(2 * per_class) % 2, copies)
    groups = np.arange(len(labels)) // copies
    noise = np.random.default_rng(seed).normal(size=2 * per_class)[groups]
    return HeldOut(labels, expit(noise + separation * labels), groups)


@pytest.mark.parametrize(("positives", "copies"), [(29, 1), (300, 1), (60, 8)])
def test_a_required_recall_holds_for_new_images_nineteen_times_in_twenty(positives, copies):
    targets = [recall_target(0.9, held_out(positives, seed, 2, copies)) for seed in range(300)]
    true_recalls = norm.sf(logit([each.threshold for each in targets]), loc=2)
    assert all(each.assured for each in targets)
    assert np.mean(true_recalls >= 0.9) >= 0.93
    assert np.median(true_recalls) < 0.985


def test_too_few_positives_are_all_found_and_the_number_needed_is_given():
    few = held_out(12, 0, copies=10)
    target = recall_target(0.95, few)
    assert target.threshold < few.probabilities[few.labels == 1].min()
    unsure, tested = target.lines(Estimate(0.9, 0.7, 0.97))
    assert "12 independent positives cannot assure a recall of 0.95" in unsure
    assert "takes 59" in unsure
    assert "assures 0.78" in unsure
    assert "MISSED the required 0.95" in tested
    assert "no number can" in recall_target(1, few).lines(None)[0]


@pytest.mark.parametrize("trials", [1, 20])
def test_the_luckiest_of_many_guessers_seldom_shows_skill(trials):
    def luckiest(seed):
        tried = [held_out(50, [seed, trial], 0) for trial in range(trials)]
        return max(tried, key=lambda each: each.probabilities @ (each.labels - 0.5))

    passed = [
        shows_skill(luckiest(seed), held_out(12, 900 + seed, 0), trials) for seed in range(99)
    ]
    assert sum(passed) <= 10


def test_skill_shows_in_either_part_whatever_the_size_of_the_other():
    assert shows_skill(held_out(100, 0, 1), held_out(2, 0, 0), 5000)
    assert shows_skill(held_out(100, 0, 1), held_out(0, 0), 5000)
    assert shows_skill(held_out(4, 0, 0), held_out(100, 0, 1), 5000)
    assert shows_skill(held_out(3, 0, 9), held_out(1, 0, 9), 5000)


@pytest.mark.parametrize(("signal", "expected"), [(0, False), (0.6, True)])
def test_skill_among_many_classes(signal, expected):
    labels = np.arange(400) % 20
    logits = np.random.default_rng(0).normal(size=(400, 20)) + signal * np.eye(20)[labels]
    part = HeldOut(labels, softmax(logits, axis=1), np.arange(400))
    assert shows_skill(part, HeldOut(labels[:0], logits[:0], labels[:0]), 100) is expected


def test_out_of_fold_predictions_are_stored_whole_or_without_names():
    numbers = np.array([2, 0]), np.array([5, 5]), np.eye(3, dtype=np.float32)[:2], np.ones(2)
    stored = OutOfFold(["a", "b", "猫"], ["1", "2"], *numbers, ["caf\udce9.png", "b.png"], "/data")
    np.testing.assert_equal(vars(OutOfFold.parse(stored.to_bytes(), "x")), vars(stored))
    registered = OutOfFold.parse(stored.anonymous().to_bytes(), "x")
    assert (registered.names, registered.source, registered.image_ids) == ([], "", ["1", "2"])
    with pytest.raises(UserError, match="parts/1 is missing or damaged"):
        OutOfFold.parse(stored.to_bytes()[:-40], "parts/1")
