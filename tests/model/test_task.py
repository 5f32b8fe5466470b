import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as reference

from bitnas.model.classifier import Classifier
from bitnas.model.task import Task
from tests.graphs import build_graph


def task_of(classes):
    return Task(tuple(f"class {k}" for k in range(classes)))


def logits_of(count, classes, seed, shares=None, scale=1.0):
    """Logits whose true log odds, among balanced classes, are `scale` x the logit."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, count, p=shares)
    logits = rng.normal(size=(count, classes))
    logits[np.arange(count), labels] += 2
    return (2 * logits / scale).astype(np.float32), labels


def probabilities_of(count, classes, seed, shares=None):
    logits, labels = logits_of(count, classes, seed, shares)
    return labels, np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


@pytest.mark.parametrize("scale", [0.3, 1, 25])
def test_calibration_recovers_the_true_odds_at_any_scale(scale):
    shares = np.array([0.5, 0.3, 0.15, 0.05])
    calibration = task_of(4).calibrate(*logits_of(8000, 4, 0, shares, scale))
    assert calibration.scale == pytest.approx(scale, rel=0.05)
    odds = np.array(calibration.bias) - calibration.bias[0]
    assert odds == pytest.approx(np.log(shares / shares[0]), abs=0.2)
    few = task_of(4).calibrate(*logits_of(150, 4, 0, shares, scale))
    assert few.scale == pytest.approx(scale, rel=0.25)


def test_calibration_survives_separable_reversed_and_absent_classes():
    labels = np.array([0, 0, 1, 1, 3, 3])
    logits = np.eye(4, dtype=np.float32)[labels]
    probabilities = task_of(4).calibrate(logits, labels).probabilities(logits)
    assert task_of(4).decide(probabilities, 0.5).tolist() == labels.tolist()
    assert 0.7 < probabilities.max() < 0.99
    assert task_of(4).calibrate(-500 * logits, labels).scale > 0


def test_scores_match_scikit_learn():
    labels, probabilities = probabilities_of(300, 4, 0, [0.6, 0.25, 0.1, 0.05])
    called = probabilities.argmax(axis=1)
    evaluation = task_of(4).evaluate(labels, probabilities, 0.5, np.arange(300))
    expected = {
        "f1": reference.f1_score(labels, called, average="macro"),
        "accuracy": reference.accuracy_score(labels, called),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, called),
    }
    assert task_of(4).score(labels, probabilities, 0.5) == pytest.approx(expected)
    assert {key: each.value for key, each in evaluation.metrics.items()} == pytest.approx(expected)
    precision, recall, _, images = reference.precision_recall_fscore_support(labels, called)
    assert [each.precision.value for each in evaluation.by_class] == pytest.approx(precision)
    assert [each.recall.value for each in evaluation.by_class] == pytest.approx(recall)
    assert [each.images for each in evaluation.by_class] == images.tolist()


def test_intervals_cover_the_truth_when_groups_hold_copies():
    task, shares = task_of(3), [0.6, 0.3, 0.1]
    labels, probabilities = probabilities_of(100_000, 3, 1000, shares)
    truth = task.score(labels, probabilities, 0.5)
    samples = [
        task.evaluate(
            *(np.repeat(each, 2, axis=0) for each in probabilities_of(80, 3, seed, shares)),
            0.5,
            np.arange(160) // 2,
        )
        for seed in range(40)
    ]
    for name, value in truth.items():
        covered = [each.metrics[name].low <= value <= each.metrics[name].high for each in samples]
        assert sum(covered) >= 34, name


def test_guessing_among_many_classes_is_called_that():
    labels, probabilities = probabilities_of(200, 5, 0)
    groups = np.arange(200)
    assert task_of(5).evaluate(labels, probabilities, 0.5, groups).beats_guessing
    assert not task_of(5).evaluate(labels, probabilities[::-1], 0.5, groups).beats_guessing


@pytest.mark.parametrize("classes", [2, 5])
def test_the_guessing_error_is_that_of_answering_with_the_shares(classes):
    task, labels = task_of(classes), np.arange(23) % classes
    shares = np.tile(np.bincount(labels) / 23, (23, 1))
    errors = task.squared_errors(labels, shares[:, 1] if task.binary else shares)
    assert errors.mean() == pytest.approx(task.guessing_error(labels))
    assert not task.binary or errors.mean() == pytest.approx(labels.var())


def test_a_thousand_classes_are_scored_in_bounded_memory():
    labels, probabilities = probabilities_of(3000, 1000, 0)
    tracemalloc.start()
    evaluation = task_of(1000).evaluate(labels, probabilities, 0.5, np.arange(3000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(evaluation.by_class) == len(set(labels))
    assert len(evaluation.lines()) < 25
    assert peak < 200e6


def test_a_classifier_names_the_likeliest_class_and_flags_the_unfamiliar():
    classifier = Classifier(build_graph(classes=("dark", "grey", "light"), blank_below=5))
    images = np.array([0, 120, 230], np.uint8)[:, None, None].repeat(16, 1).repeat(16, 2)
    predictions, table = classifier.predict(images), classifier.predict_proba(images)
    assert [each.label for each in predictions] == classifier.classes_.tolist()
    assert [each.unfamiliar for each in predictions] == [True, False, False]
    assert [each.probability for each in predictions] == table.diagonal().tolist()
    assert (classifier.probabilities(images[..., None]) == table).all()
    assert classifier.probabilities(images[:0, ..., None]).shape == (0, 3)

    two = Classifier(build_graph())
    assert two.predict(images)[0].unfamiliar is None
    assert two.predict_proba(images).round().tolist() == [[1, 0], [0, 1], [0, 1]]
