import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_curve

from bitnas.report.confusion import Confusion
from bitnas.report.curves import positives_by_threshold, reliability


@pytest.mark.parametrize("seed", range(10))
def test_curves_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, 600, np.uint8)
    probabilities = rng.random(600).round(1).astype(np.float32)  # ties, also at the threshold

    true, false = positives_by_threshold(labels, probabilities)
    false_rate, recall, _ = roc_curve(labels, probabilities, drop_intermediate=False)
    np.testing.assert_allclose(true / true[-1], recall[1:])
    np.testing.assert_allclose(false / false[-1], false_rate[1:])


def test_reliability_skips_empty_bins_and_puts_certainty_in_the_last():
    labels = np.array([0, 1, 0, 0, 1, 1], np.uint8)
    predicted, observed, counts = reliability(labels, np.array([0, 0.02, 0.04, 0.06, 0.92, 1]))
    np.testing.assert_allclose(predicted, [0.03, 0.96])
    assert observed.tolist() == [0.25, 1]
    assert counts.tolist() == [4, 2]


def test_a_hundred_classes_are_cut_to_the_most_confused_and_no_image_is_lost():
    rng = np.random.default_rng(0)
    labels = np.arange(3000) % 100
    called = np.where(rng.random(3000) < 0.1, rng.integers(0, 100, 3000), labels)
    called[labels == 70] = 95
    confusion = Confusion(labels, called, 100)
    assert (confusion.counts == confusion_matrix(labels, called)).all()
    assert (confusion.shown[:2], len(confusion.shown)) == ([70, 95], 16)
    for label in confusion.shown:
        assert confusion.counts[label, confusion.shown].sum() + confusion.elsewhere(label) == 30
    assert sum(count for *_, count in confusion.cells()) == 3000
