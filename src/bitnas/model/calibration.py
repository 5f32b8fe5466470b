"""From a network's logits to probabilities and a threshold, using out-of-fold predictions."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

# The weight of the prior belief that the network is calibrated already, in images.
_PRIOR_STRENGTH = 2.0
# Held-out predictions that point the wrong way are noise, not a reason to invert the network.
_LEAST_SCALE = 0.01
_MOST_SCALE = 1000.0

Logits = NDArray[np.float32]  # [N] for two classes, [N, classes] for more
Labels = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Calibration:
    scale: float = 1.0
    bias: float | tuple[float, ...] = 0.0  # with more than two classes, one for each
    threshold: float = 0.5  # unused with more than two classes, where the likeliest wins

    def applied(self, logits: Logits) -> Floats:
        scaled: Floats = self.scale * logits.astype(float) + np.asarray(self.bias)
        return scaled

    def probabilities(self, logits: Logits) -> Floats:
        shares, _ = _softmax(_by_class(self.applied(logits)))
        return shares[1] if logits.ndim == 1 else shares.T

    @classmethod
    def fit(cls, logits: Logits, labels: Labels) -> Self:
        """Platt scaling and, for two classes, the threshold with the best expected F1."""
        scale, biases = _platt(_by_class(logits.astype(float)), labels.astype(np.intp))
        if logits.ndim == 2:
            return cls(scale, tuple(biases.tolist()))
        bias = float(biases[1])
        # Expected rather than counted F1, which on a few hundred images jumps with every one.
        ranked = np.sort(cls(scale, bias).probabilities(logits))[::-1]
        expected_f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())
        # For calibrated probabilities, F1 peaks at half its own best value (Lipton et al., 2014).
        return cls(scale, bias, float(expected_f1.max() / 2))


def _by_class(logits: Floats) -> Floats:
    """[classes, N], which NumPy sums fastest. A lone logit stands against a negative class at 0."""
    if logits.ndim == 1:
        return np.stack([np.zeros_like(logits), logits])
    return np.ascontiguousarray(logits.T)


def _softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Probabilities, [classes, N], and the logarithm of each image's divisor."""
    highest = logits.max(axis=0)
    shares = np.exp(logits - highest)
    totals = shares.sum(axis=0)
    shares /= totals
    return shares, highest + np.log(totals)


def _platt(logits: Floats, labels: Labels) -> tuple[float, Floats]:
    """The likeliest scale and biases, for logits by class."""
    from scipy.optimize import minimize  # Too slow to load for `predict`.

    binary = len(logits) == 2
    counts = np.bincount(labels, minlength=len(logits))
    # Networks train on balanced batches, so their logits lack the odds of the classes.
    prior = np.log((counts + 1) / (counts[0] + 1))
    right = logits[labels, np.arange(len(labels))].sum()
    # The optimiser moves the scale's logarithm and each bias in steps of like effect on the loss.
    units = 1 / np.sqrt(np.append(len(labels), counts) / 10 + _PRIOR_STRENGTH)

    def loss(steps: Floats) -> tuple[float, Floats]:
        log_scale, shifts = steps[0] * units[0], steps[1:] * units[1:]
        scale, biases = math.exp(log_scale), prior + shifts
        shares, divisors = _softmax(scale * logits + biases[:, None])
        misfit = divisors.sum() - scale * right - counts @ biases
        # The more classes there are, the less is known beforehand of a head's scale.
        stretch, slope = (scale - 1, scale) if binary else (log_scale / 2, 1 / 2)
        surprise = _PRIOR_STRENGTH / 2 * (stretch**2 + shifts @ shifts)
        gradient = np.append(
            scale * (np.einsum("kn,kn->", shares, logits) - right),
            shares.sum(axis=1) - counts,
        ) + _PRIOR_STRENGTH * np.append(stretch * slope, shifts)
        return float(misfit + surprise), gradient * units

    scales = np.log([_LEAST_SCALE / 2, _MOST_SCALE]) / units[0]
    first_bias = (0, 0) if binary else (None, None)
    steps = minimize(
        loss,
        np.zeros_like(units),
        jac=True,
        method="TNC",  # L-BFGS-B wakes BLAS threads, which spin for ten times the work.
        bounds=[tuple(scales), first_bias, *[(None, None)] * (len(logits) - 1)],
        options={
            "ftol": 0,
            "xtol": 0,
            "gtol": 1e-6 if binary else 1e-2,
            "maxfun": 2000,
            "maxCGit": 20,
        },
    ).x
    scale = math.exp(steps[0] * units[0])
    if scale < _LEAST_SCALE:
        return _LEAST_SCALE, prior
    return scale, prior + steps[1:] * units[1:]
