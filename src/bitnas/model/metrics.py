"""Scores of a binary classifier, with intervals that treat a group as one draw."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_Z_95 = 1.959964
_CELLS_AT_ONCE = 2**21
_TITLES = {"f1": "F1", "auc": "AUC"}

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Estimate]
    images: int
    positives: int
    beats_guessing: bool

    def lines(self) -> list[str]:
        lines = [
            f"{_TITLES.get(name, name.capitalize()):<12} {estimate}"
            for name, estimate in self.metrics.items()
        ]
        lines.append(f"95% intervals, from {self.images} images ({self.positives} positive).")
        if not self.beats_guessing:
            lines.append("On these images the model is no better than always guessing one class.")
        return lines

    def flat(self, prefix: str = "") -> dict[str, float]:
        return {
            f"{prefix}{name}{suffix}": number
            for name, each in self.metrics.items()
            for suffix, number in (("", each.value), ("_low", each.low), ("_high", each.high))
        }


def score(labels: ArrayLike, probabilities: ArrayLike, threshold: float = 0.5) -> dict[str, float]:
    """An image counts as positive when its probability is at least `threshold`."""
    truth = np.asarray(labels, bool)
    scores = _scores(truth, np.asarray(probabilities, float), threshold, np.ones((1, len(truth))))
    return {name: float(values[0]) for name, values in scores.items()}


def evaluate(
    labels: ArrayLike, probabilities: ArrayLike, threshold: float, groups: ArrayLike
) -> Evaluation:
    truth, probability = np.asarray(labels, bool), np.asarray(probabilities, float)
    group = np.asarray(groups)
    draws = [_scores(truth, probability, threshold, weights) for weights in _resamples(group)]
    drawn = {name: np.concatenate([draw[name] for draw in draws]) for name in draws[0]}
    values = score(truth, probability, threshold)

    # Resampling a sample with few mistakes cannot imagine more of them, so each interval is at
    # least as wide as Wilson's for the images that the metric rests on.
    called = probability >= threshold
    rests_on = {
        "f1": truth | called,
        "accuracy": np.ones_like(truth),
        "precision": called,
        "recall": truth,
        "specificity": ~truth,
        "auc": truth if 2 * truth.sum() < len(truth) else ~truth,
    }
    metrics = {}
    for name, value in values.items():
        low, high = np.quantile(drawn[name], [0.025, 0.975])
        basis = group[rests_on[name]]
        if value in (0, 1):
            count = len(np.unique(basis))  # Nothing shows that a group's images are independent.
        else:
            # A random AUC varies a third as much as a share of the rarer class would.
            count = len(basis) * (3 if name == "auc" else 1)
        least, most = _wilson(value, count)
        metrics[name] = Estimate(value, float(min(low, least)), float(max(high, most)))

    # Always guessing one class scores exactly 1 on recall plus specificity, at any imbalance.
    # The two margins of error add as squares (Newcombe, 1998).
    both = (metrics["recall"], metrics["specificity"])
    margin = math.hypot(*(each.value - each.low for each in both))
    informed = sum(each.value for each in both) - margin > 1
    return Evaluation(metrics, len(truth), int(truth.sum()), bool(informed))


def f1_difference(
    labels: ArrayLike, first_decisions: ArrayLike, second_decisions: ArrayLike, groups: ArrayLike
) -> Estimate:
    """The first classifier's F1 less the second's, resampled in pairs."""
    truth = np.asarray(labels, bool)
    first, second = np.asarray(first_decisions, bool), np.asarray(second_decisions, bool)

    def difference(weights: Floats) -> Floats:
        return _rates(truth, first, weights)["f1"] - _rates(truth, second, weights)["f1"]

    drawn = np.concatenate([difference(weights) for weights in _resamples(np.asarray(groups))])
    low, high = np.quantile(drawn, [0.025, 0.975])
    return Estimate(float(difference(np.ones((1, len(truth))))[0]), float(low), float(high))


def _resamples(groups: NDArray[Any]) -> Iterator[Floats]:
    """Blocks of [resample, image] weights from a Bayesian bootstrap of whole groups.

    Unlike drawing with replacement, it never leaves a resample without one of the classes.
    """
    distinct, member_of = np.unique(groups, return_inverse=True)
    rng = np.random.default_rng(0)
    block = max(1, _CELLS_AT_ONCE // len(groups))
    for done in range(0, RESAMPLES, block):
        yield rng.exponential(size=(min(block, RESAMPLES - done), len(distinct)))[:, member_of]


def _scores(
    truth: Flags, probability: Floats, threshold: float, weights: Floats
) -> dict[str, Floats]:
    rates = _rates(truth, probability >= threshold, weights)
    return rates | {"auc": _auc(truth, probability, weights)}


def _rates(truth: Flags, called: Flags, weights: Floats) -> dict[str, Floats]:
    cells = np.stack([truth & called, ~truth & called, truth & ~called, ~truth & ~called], axis=1)
    hits, false_alarms, misses, rejections = (weights @ cells).T
    return {
        "f1": _ratio(2 * hits, 2 * hits + false_alarms + misses),
        "accuracy": _ratio(hits + rejections, hits + rejections + false_alarms + misses),
        "precision": _ratio(hits, hits + false_alarms),
        "recall": _ratio(hits, hits + misses),
        "specificity": _ratio(rejections, rejections + false_alarms),
    }


def _auc(truth: Flags, probability: Floats, weights: Floats) -> Floats:
    negatives = np.flatnonzero(~truth)[np.argsort(probability[~truth])]
    below = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
    under = np.searchsorted(probability[negatives], probability[truth], "left")
    up_to = np.searchsorted(probability[negatives], probability[truth], "right")
    wins = (weights[:, truth] * (below[:, under] + below[:, up_to]) / 2).sum(axis=1)
    return _ratio(wins, weights[:, truth].sum(axis=1) * below[:, -1]).clip(max=1)


def _ratio(part: Floats, whole: Floats) -> Floats:
    ratio: Floats = np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
    return ratio


def _wilson(share: float, count: int) -> tuple[float, float]:
    if count == 0:
        return 0.0, 1.0
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))
