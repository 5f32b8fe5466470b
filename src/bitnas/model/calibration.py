"""From a network's logits to probabilities and a threshold, using out-of-fold predictions."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

# The weight of the prior belief that the network is calibrated already, in images.
_PRIOR_STRENGTH = 2.0
# Held-out predictions that point the wrong way are noise, not a reason to invert the network.
_LEAST_SCALE = 0.01

Logits = NDArray[np.float32]
Labels = NDArray[np.uint8]


@dataclass(frozen=True)
class Calibration:
    scale: float = 1.0
    bias: float = 0.0
    threshold: float = 0.5

    def probabilities(self, logits: Logits) -> NDArray[np.float64]:
        return _sigmoid(self.scale * logits.astype(float) + self.bias)

    @classmethod
    def fit(cls, logits: Logits, labels: Labels) -> Self:
        """Platt scaling, and the threshold with the best expected F1."""
        scale, bias = _platt(logits, labels)
        # Expected rather than counted F1, which on a few hundred images jumps with every one.
        ranked = np.sort(cls(scale, bias).probabilities(logits))[::-1]
        expected_f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())
        # For calibrated probabilities, F1 peaks at half its own best value (Lipton et al., 2014).
        return cls(scale, bias, float(expected_f1.max() / 2))

    def with_recall(self, recall: float, logits: Logits, labels: Labels) -> Self:
        """Lower the threshold until a new positive passes it with probability `recall`."""
        positives = np.sort(self.probabilities(logits[labels == 1]))
        # A new positive is equally likely to fall in any of the n + 1 gaps between these.
        gaps_below = math.floor((1 - recall) * (len(positives) + 1) + 1e-9)
        lowest_kept = positives[min(max(gaps_below, 1), len(positives)) - 1]
        return replace(self, threshold=min(self.threshold, float(lowest_kept)))


def _platt(logits: Logits, labels: Labels) -> tuple[float, float]:
    inputs = np.stack([logits.astype(float), np.ones(len(logits))], axis=1)
    # Networks train on balanced batches, so their logits lack the odds of the classes.
    prior = np.array([1.0, math.log((labels.sum() + 1) / ((labels == 0).sum() + 1))])

    def loss(weights: NDArray[np.float64]) -> float:
        scaled = inputs @ weights
        misfit = (np.logaddexp(0, scaled) - labels * scaled).sum()
        return float(misfit + _PRIOR_STRENGTH / 2 * np.square(weights - prior).sum())

    weights = np.array([_LEAST_SCALE, prior[1]])
    for _ in range(50):
        probability = _sigmoid(inputs @ weights)
        gradient = inputs.T @ (probability - labels) + _PRIOR_STRENGTH * (weights - prior)
        curvature = (inputs.T * probability * (1 - probability)) @ inputs
        step = np.linalg.solve(curvature + _PRIOR_STRENGTH * np.eye(2), gradient)
        while loss(weights - step) > loss(weights):
            step /= 2
        weights -= step
        if np.abs(step).max() < 1e-6:
            break
    if weights[0] < _LEAST_SCALE:
        return _LEAST_SCALE, float(prior[1])
    return float(weights[0]), float(weights[1])


def _sigmoid(values: NDArray[np.float64]) -> NDArray[np.float64]:
    probabilities: NDArray[np.float64] = np.exp(-np.logaddexp(0, -values))
    return probabilities
