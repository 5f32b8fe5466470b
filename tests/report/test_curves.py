import numpy as np
import pytest
from sklearn.metrics import roc_curve

from bitnas.model.metrics import score
from bitnas.report.curves import confusion, positives_by_threshold, reliability


@pytest.mark.parametrize("seed", range(10))
def test_counts_agree_with_the_metrics_and_curves_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, 600, np.uint8)
    probabilities = rng.random(600).round(1).astype(np.float32)  # ties, also at the threshold

    counts = confusion(labels, probabilities, seed / 10)
    scores = score(labels, probabilities, seed / 10)
    assert counts.true_positives / labels.sum() == pytest.approx(scores["recall"])
    assert 1 - counts.errors / 600 == pytest.approx(scores["accuracy"])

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
