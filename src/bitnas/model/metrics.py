"""A classifier's scores, with intervals that treat a group as one draw.

Probabilities are [N], of the positive class, for two classes, and [N, classes] for more.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

METRICS = ("f1", "accuracy", "balanced_accuracy", "precision", "recall", "specificity", "auc")
RESAMPLES = 2000
_Z_95 = 1.959964
_CELLS_AT_ONCE = 2**21
_CLASSES_PRINTED = 12

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class ClassScore:
    name: str
    images: int
    recall: Estimate
    precision: Estimate | None = None  # None if it is never predicted, or has no rival here


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Estimate]  # those that the images define
    images: int
    positives: int | None  # None with more than two classes
    beats_guessing: bool | None  # None if the images are all of one class
    by_class: list[ClassScore] = field(default_factory=list)  # or by kind, within two classes
    cells: list[tuple[int, int, int]] = field(default_factory=list)  # true, predicted, images

    def confusion(self, classes: int) -> Indices:
        """Counts of images, as [true class, predicted class]."""
        counts = np.zeros((classes, classes), np.int64)
        for true, called, images in self.cells:
            counts[true, called] = images
        return counts

    def details(self, classes: Sequence[str]) -> dict[str, object]:
        """What `flat` leaves out, for JSON."""
        return {
            "beats_guessing": self.beats_guessing,
            "confusion": self.confusion(len(classes)).tolist() if self.cells else None,
            "by_class": [asdict(each) for each in self.by_class],
        }

    def title(self, metric: str) -> str:
        return metric_title(metric, binary=self.positives is not None)

    def lines(self) -> list[str]:
        width = max(12, *(len(self.title(name)) + 1 for name in self.metrics))
        lines = [f"{self.title(name):<{width}} {each}" for name, each in self.metrics.items()]
        positives = "" if self.positives is None else f" ({self.positives} positive)"
        lines.append(f"95% intervals, from {self.images} images{positives}.")
        if self.beats_guessing is None:
            lines.append("These images are all of one class, so the other scores are not defined.")
        elif not self.beats_guessing:
            lines.append("These images do not show it to be better than always guessing one class.")
        return lines + self._class_lines()

    def flat(self, prefix: str = "") -> dict[str, float]:
        return {
            f"{prefix}{name}{suffix}": number
            for name, each in self.metrics.items()
            for suffix, number in (("", each.value), ("_low", each.low), ("_high", each.high))
        }

    def _class_lines(self) -> list[str]:
        if not self.by_class:
            return []
        shown = sorted(self.by_class, key=lambda each: each.recall.value)[:_CLASSES_PRINTED]
        width = max(len("Class"), *(len(each.name) for each in shown))
        precision = "  Precision" if any(each.precision for each in shown) else ""
        lines = ["", f"{'Class':<{width}}  Images  {'Recall':<22}{precision}".rstrip()]
        for each in shown:
            row = f"{each.name:<{width}}  {each.images:>6}  {each.recall}  {each.precision or ''}"
            lines.append(row.rstrip())
        if hidden := len(self.by_class) - len(shown):
            lines.append(f"and {hidden} more with recall as high or higher; --json has them all.")
        return lines


def metric_title(metric: str, *, binary: bool) -> str:
    titles = {"f1": "F1" if binary else "Macro F1", "auc": "AUC"}
    return titles.get(metric, metric.replace("_", " ").capitalize())


def decide(probabilities: ArrayLike, threshold: float) -> Indices:
    """The likeliest class or, of two, the positive one if it has at least `threshold`."""
    probability = np.asarray(probabilities)
    if probability.ndim == 1:
        return (probability.astype(float) >= threshold).astype(np.int64)
    likeliest: Indices = probability.argmax(axis=1)
    return likeliest


def as_certain(decisions: Indices, classes: int) -> Flags:
    """The probabilities of a classifier that is sure of these decisions."""
    return decisions == 1 if classes == 2 else np.equal.outer(decisions, np.arange(classes))


def score(labels: ArrayLike, probabilities: ArrayLike, threshold: float = 0.5) -> dict[str, float]:
    answers = _Answers(labels, probabilities, threshold)
    return {name: float(each[0]) for name, each in answers.tally().metrics().items()}


def evaluate(
    labels: ArrayLike,
    probabilities: ArrayLike,
    threshold: float,
    groups: ArrayLike,
    classes: Sequence[str] = (),
    kinds: Sequence[str] = (),
) -> Evaluation:
    """With the names of more than two `classes`, each is also scored on its own.

    So is each of the images' `kinds`, where two classes were made out of more.
    """
    answers, group = _Answers(labels, probabilities, threshold), np.asarray(groups)
    whole, drawn = answers.tally(), answers.resampled(group)
    draws = drawn.metrics()
    metrics = {
        name: _estimate(value[0], draws[name], *answers.basis(name, group))
        for name, value in whole.metrics().items()
        if answers.defines(name)
    }
    images, mixed = len(answers.truth), answers.defines("f1")
    pairs = Counter(zip(answers.truth.tolist(), answers.called.tolist(), strict=True))
    cells = [(*pair, count) for pair, count in sorted(pairs.items())]
    if answers.binary:
        informed = _beats_guessing(metrics["recall"], metrics["specificity"]) if mixed else None
        by_kind = _by_kind(answers, group, kinds)
        return Evaluation(metrics, images, int(answers.truth.sum()), informed, by_kind, cells)
    chance = 1 / np.count_nonzero(whole.actual)
    informed = bool(metrics["balanced_accuracy"].low > chance) if mixed else None
    by_class = _by_class(answers, whole, drawn, group, classes)
    return Evaluation(metrics, images, None, informed, by_class, cells)


def difference(
    metric: str,
    labels: ArrayLike,
    first: tuple[ArrayLike, float],
    second: tuple[ArrayLike, float],
    groups: ArrayLike,
) -> Estimate:
    """One classifier's score less another's, each given as its probabilities and threshold."""
    ours, theirs = _Answers(labels, *first), _Answers(labels, *second)
    value = ours.tally().metrics()[metric] - theirs.tally().metrics()[metric]
    # The resamples depend only on the groups, so the two are paired.
    draws = [each.resampled(np.asarray(groups)).metrics()[metric] for each in (ours, theirs)]
    low, high = np.quantile(draws[0] - draws[1], [0.025, 0.975])
    return Estimate(float(value[0]), float(low), float(high))


@dataclass(frozen=True)
class _Tally:
    """Weights of images, as [resample, class]: of the class, called it, and both."""

    actual: Floats
    called: Floats
    hits: Floats
    auc: Floats  # [resample]; empty with more than two classes

    def metrics(self) -> dict[str, Floats]:
        f1 = _ratio(2 * self.hits, self.actual + self.called)
        recall = _ratio(self.hits, self.actual)
        accuracy = _ratio(self.hits.sum(axis=1), self.actual.sum(axis=1))
        if len(self.auc):
            return {
                "f1": f1[:, 1],
                "accuracy": accuracy,
                "precision": _ratio(self.hits[:, 1], self.called[:, 1]),
                "recall": recall[:, 1],
                "specificity": recall[:, 0],
                "auc": self.auc,
            }
        present = self.actual[0] > 0
        return {
            "f1": f1[:, present].mean(axis=1),
            "accuracy": accuracy,
            "balanced_accuracy": recall[:, present].mean(axis=1),
        }


class _Answers:
    """A classifier's answers beside the true ones."""

    def __init__(self, labels: ArrayLike, probabilities: ArrayLike, threshold: float) -> None:
        self.truth = np.asarray(labels, np.int64)
        self.probability = np.asarray(probabilities)
        self.called = decide(self.probability, threshold)
        self.binary = self.probability.ndim == 1
        self.classes = 2 if self.binary else self.probability.shape[1]

    def tally(self, weights: Floats | None = None) -> _Tally:
        """`weights` are [resample, image]; by default, every image counts once."""
        weights = np.ones((1, len(self.truth))) if weights is None else weights
        offsets = self.classes * np.arange(len(weights))[:, None]

        def totals(classes: Indices, counted: Floats) -> Floats:
            sums = np.bincount(
                (classes + offsets).ravel(), counted.ravel(), self.classes * len(weights)
            )
            return sums.reshape(len(weights), -1).astype(float)

        hits = totals(self.truth, weights * (self.truth == self.called))
        auc = _auc(self.truth == 1, self.probability, weights) if self.binary else np.empty(0)
        return _Tally(totals(self.truth, weights), totals(self.called, weights), hits, auc)

    def resampled(self, groups: NDArray[Any]) -> _Tally:
        blocks = [vars(self.tally(weights)).values() for weights in _resamples(groups)]
        return _Tally(*map(np.concatenate, zip(*blocks, strict=True)))

    def defines(self, metric: str) -> bool:
        present = np.unique(self.truth)
        own_rate = "recall" if present[0] else "specificity"
        return len(present) > 1 or metric in ("accuracy", own_rate)

    def basis(self, metric: str, groups: NDArray[Any]) -> tuple[float, float]:
        """How many images, and how many groups, a metric rests on."""
        if self.binary:
            positive, called = self.truth == 1, self.called == 1
            rests_on = {
                "f1": positive | called,
                "accuracy": np.ones_like(positive),
                "precision": called,
                "recall": positive,
                "specificity": ~positive,
                "auc": positive if 2 * positive.sum() < len(positive) else ~positive,
            }[metric]
            # A random AUC varies a third as much as a share of the rarer class would.
            images = int(rests_on.sum()) * (3 if metric == "auc" else 1)
            return images, len(np.unique(groups[rests_on]))
        distinct = len(np.unique(groups))
        if metric == "accuracy":
            return len(groups), distinct
        # A mean over classes is as unsure as its small classes make it.
        _, sizes = np.unique(self.truth, return_counts=True)
        effective = len(sizes) ** 2 / (1 / sizes).sum()
        return effective, min(effective, distinct)


def _by_class(
    answers: _Answers, whole: _Tally, drawn: _Tally, groups: NDArray[Any], names: Sequence[str]
) -> list[ClassScore]:
    def share(label: int, among: Flags, totals: Floats, drawn_totals: Floats) -> Estimate:
        value = whole.hits[0, label] / totals[0, label]
        shares = drawn.hits[:, label] / drawn_totals[:, label]
        return _estimate(value, shares, int(among.sum()), len(np.unique(groups[among])))

    scores, mixed = [], answers.defines("f1")
    for label, name in enumerate(names):
        actual, called = answers.truth == label, answers.called == label
        if actual.any():
            recall = share(label, actual, whole.actual, drawn.actual)
            rivalled = mixed and called.any()
            precision = share(label, called, whole.called, drawn.called) if rivalled else None
            scores.append(ClassScore(name, int(actual.sum()), recall, precision))
    return scores


def _by_kind(answers: _Answers, groups: NDArray[Any], kinds: Sequence[str]) -> list[ClassScore]:
    """The share of each kind that is put in its right class."""
    names, kind = np.unique(kinds, return_inverse=True)
    if len(names) <= len(np.unique(answers.truth)):
        return []
    # As a classifier of kinds, whose every mistake names one more kind that no image has.
    called = np.where(answers.truth == answers.called, kind, len(names))
    split = _Answers(kind, as_certain(called, max(len(names) + 1, 3)), 0.5)
    scores = _by_class(split, split.tally(), split.resampled(groups), groups, names.tolist())
    return [ClassScore(each.name, each.images, each.recall) for each in scores]


def _estimate(value: float, draws: Floats, images: float, groups: float) -> Estimate:
    # Resampling a sample with few mistakes cannot imagine more of them, so each interval is at
    # least as wide as Wilson's for the images that the metric rests on. With no mistake, or
    # nothing else, nothing shows that a group's images are independent.
    least, most = _wilson(value, groups if value in (0, 1) else images)
    low, high = np.quantile(draws, [0.025, 0.975])
    return Estimate(float(value), float(min(low, least)), float(max(high, most)))


def _beats_guessing(recall: Estimate, specificity: Estimate) -> bool:
    # Always guessing one class scores exactly 1 on recall plus specificity, at any imbalance.
    # The two margins of error add as squares (Newcombe, 1998).
    margin = math.hypot(recall.value - recall.low, specificity.value - specificity.low)
    return recall.value + specificity.value - margin > 1


def _resamples(groups: NDArray[Any]) -> Iterator[Floats]:
    """Blocks of [resample, image] weights from a Bayesian bootstrap of whole groups.

    Unlike drawing with replacement, it never leaves a resample without one of the classes.
    """
    distinct, member_of = np.unique(groups, return_inverse=True)
    rng = np.random.default_rng(0)
    block = max(1, _CELLS_AT_ONCE // len(groups))
    for done in range(0, RESAMPLES, block):
        yield rng.exponential(size=(min(block, RESAMPLES - done), len(distinct)))[:, member_of]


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


def _wilson(share: float, count: float) -> tuple[float, float]:
    if count == 0:
        return 0.0, 1.0
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))
