import numpy as np
import pytest
from sklearn import metrics as reference

from bitnas.model.metrics import difference, evaluate, score


def predictions(count, seed, separation=2.0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, count)
    return labels, 1 / (1 + np.exp(-rng.normal(separation * (labels - 0.5))))


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn_with_ties(seed):
    labels, probabilities = predictions(200, seed)
    probabilities = probabilities.round(1)
    called = probabilities >= 0.4
    assert score(labels, probabilities, 0.4) == pytest.approx(
        {
            "f1": reference.f1_score(labels, called),
            "accuracy": reference.accuracy_score(labels, called),
            "precision": reference.precision_score(labels, called),
            "recall": reference.recall_score(labels, called),
            "specificity": reference.recall_score(labels, called, pos_label=0),
            "auc": reference.roc_auc_score(labels, probabilities),
        }
    )


def test_intervals_cover_the_truth():
    truth = score(*predictions(200_000, 1000))
    samples = [evaluate(*predictions(60, seed), 0.5, np.arange(60)) for seed in range(100)]
    for name, value in truth.items():
        covered = sum(
            each.metrics[name].low <= value <= each.metrics[name].high for each in samples
        )
        assert covered >= 88, name


def test_copies_in_one_group_do_not_narrow_the_interval():
    labels, probabilities = (np.repeat(values, 10) for values in predictions(50, 0))
    apart = evaluate(labels, probabilities, 0.5, np.arange(500)).metrics["f1"]
    together = evaluate(labels, probabilities, 0.5, np.arange(500) // 10).metrics["f1"]
    assert together.high - together.low > 2.5 * (apart.high - apart.low)


def test_a_small_perfect_score_is_not_certain():
    labels = np.arange(20) % 2
    evaluation = evaluate(labels, labels, 0.5, np.arange(20))
    assert evaluation.metrics["recall"].low == pytest.approx(0.722, abs=1e-3)
    assert all(each.value == 1 and each.low < 0.9 for each in evaluation.metrics.values())


def test_always_guessing_the_common_class_is_called_that():
    labels = np.arange(200) % 20 > 0
    guessing = evaluate(labels, np.ones(200), 0.5, np.arange(200))
    assert guessing.metrics["f1"].value > 0.97
    assert "do not show it to be better than always guessing" in guessing.lines()[-1]
    assert evaluate(*predictions(200, 0), 0.5, np.arange(200)).beats_guessing


def test_differences_are_paired():
    labels, probabilities = predictions(300, 0)
    called, groups = probabilities >= 0.5, np.arange(300)
    same = difference("f1", labels, (called, 0.5), (probabilities, 0.5), groups)
    assert (same.value, same.low, same.high) == (0, 0, 0)
    better = difference("f1", labels, (labels, 0.5), (called, 0.5), groups)
    assert better.value == pytest.approx(1 - reference.f1_score(labels, called))
    assert 0 < better.low < better.value < better.high


def test_luck_on_a_few_positives_seldom_beats_guessing():
    labels, rng = np.arange(42) < 2, np.random.default_rng(0)
    lucky = [evaluate(labels, rng.random(42), 0.5, np.arange(42)) for _ in range(60)]
    assert sum(each.beats_guessing for each in lucky) <= 4
    assert evaluate(labels, labels, 0.5, np.arange(42)).metrics["auc"].low < 0.5
