import numpy as np
import pytest

from bitnas.model.calibration import Calibration
from bitnas.model.metrics import score


def logits_of(count, seed, share=0.5):
    """Logits whose true log odds, among balanced classes, are 3 x the logit."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < share).astype(np.uint8)
    return rng.normal(3 * (labels - 0.5)).astype(np.float32), labels


@pytest.mark.parametrize("share", [0.5, 1 / 21])
def test_the_true_odds_are_recovered_and_the_threshold_is_near_the_best(share):
    logits, labels = logits_of(40_000, 0, share)
    calibration = Calibration.fit(logits, labels)
    assert calibration.scale == pytest.approx(3, rel=0.05)
    assert calibration.bias == pytest.approx(np.log(share / (1 - share)), abs=0.1)
    probabilities = calibration.probabilities(logits)
    best = max(score(labels, probabilities, cut)["f1"] for cut in np.linspace(0.05, 0.95, 19))
    assert score(labels, probabilities, calibration.threshold)["f1"] > best - 0.005


def test_separable_or_reversed_predictions_stay_sane():
    labels = np.array([0, 0, 1, 1], np.uint8)
    logits = np.array([-500, -400, 400, 500], np.float32)
    separable = Calibration.fit(logits, labels)
    assert (separable.probabilities(logits) >= separable.threshold).tolist() == [0, 0, 1, 1]
    assert Calibration.fit(-logits, labels).scale > 0
