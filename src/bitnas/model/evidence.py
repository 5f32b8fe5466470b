"""What held-out predictions can promise of new images: a recall, or any skill at all."""

import math
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitnas.model.metrics import Estimate, score

CONFIDENCE = 0.95
# A search's trials resemble each other, so thousands have about the luck of this many.
_MOST_INDEPENDENT_TRIALS = 20
# A handful of groups can prove nothing, but a model that ranks them this well is not guessing.
_PLAINLY_SKILLED_AUC = 0.9
_MOST_CLASSES_RANKED = 50


@dataclass(frozen=True)
class HeldOut:
    labels: NDArray[np.int64]
    probabilities: NDArray[np.float32]
    groups: NDArray[np.int64]


@dataclass(frozen=True)
class RecallTarget:
    """The threshold for a required recall, and how far the positives at hand support it."""

    recall: float
    threshold: float
    positives: int  # independent ones: a group counts once

    @property
    def needed(self) -> int | None:
        """The fewest positives that can assure the recall. No number assures all of them."""
        if self.recall == 1:
            return None
        return math.ceil(math.log(1 - CONFIDENCE) / math.log(self.recall))

    @property
    def assured(self) -> bool:
        return self.needed is not None and self.positives >= self.needed

    def lines(self, tested: Estimate | None) -> list[str]:
        """`tested` is the recall on the test split."""
        wanted = f"a recall of {self.recall:g}"
        if self.assured:
            lines = [f"The threshold is set for {wanted}, with {CONFIDENCE:.0%} confidence."]
        else:
            takes = f"that takes {self.needed:,}" if self.needed else "no number can"
            lines = [
                f"{self.positives:,} independent positives cannot assure {wanted} with "
                f"{CONFIDENCE:.0%} confidence: {takes}. The threshold is low enough to find "
                f"them all, which assures {(1 - CONFIDENCE) ** (1 / self.positives):.2f}."
            ]
        return [*lines, recall_line(self.recall, tested)] if tested else lines


def recall_line(required: float, tested: Estimate) -> str:
    verb = "met" if tested.value >= required else "MISSED"
    return f"The test {verb} the required {required:g}: recall {tested}."


def recall_target(recall: float, held_out: HeldOut) -> RecallTarget:
    """A distribution-free tolerance limit (Wilks, 1941) on the positives' probabilities."""
    from scipy.special import bdtr  # Too slow to load for `predict`.

    positive, probabilities = held_out.labels == 1, held_out.probabilities.astype(float)
    ranked = np.sort(probabilities[positive])
    count = int(_independent(held_out.groups[positive]))
    # The most misses that a model short of the recall would hardly ever get away with.
    misses = int((bdtr(np.arange(count), count, 1 - recall) <= 1 - CONFIDENCE).sum()) - 1
    lowest_kept = ranked[max(misses, 0) * len(ranked) // count]
    # Halfway to the next negative finds more positives, at no known cost.
    cleared = probabilities[~positive & (probabilities < lowest_kept)]
    return RecallTarget(recall, float(lowest_kept + cleared.max(initial=0)) / 2, count)


def shows_skill(out_of_fold: HeldOut, test: HeldOut, trials: int) -> bool:
    """Whether the AUC is above chance out of fold, on the test, or on the two together."""
    found = [ranking for each in (out_of_fold, test) if (ranking := _ranking(each))]
    if all(auc >= _PLAINLY_SKILLED_AUC for auc, _ in found):
        return True
    first, *rest = (z for _, z in found)
    # The out-of-fold score is the best of many, so luck alone takes it further.
    chance = (1 - CONFIDENCE) / 2
    chosen = -NormalDist().inv_cdf(chance / min(trials, _MOST_INDEPENDENT_TRIALS))
    if max(first, (first + sum(rest)) / math.sqrt(len(found))) > chosen:
        return True
    return any(z > -NormalDist().inv_cdf(chance) for z in rest)


def _ranking(held_out: HeldOut) -> tuple[float, float] | None:
    """The mean AUC of each class against the rest, and its standard errors above a half."""
    labels, probabilities, groups = held_out.labels, held_out.probabilities, held_out.groups
    present = np.unique(labels)[:_MOST_CLASSES_RANKED]
    if len(present) < 2:
        return None
    if probabilities.ndim == 1:
        probabilities = np.stack([-probabilities, probabilities], axis=1)
    aucs, variances = [], []
    for label in present:
        own = labels == label
        ours, others = _independent(groups[own]), _independent(groups[~own])
        aucs.append(score(own, probabilities[:, label])["auc"])
        variances.append((ours + others + 1) / (12 * ours * others))  # Mann and Whitney's
    return fmean(aucs), (fmean(aucs) - 0.5) / math.sqrt(fmean(variances) / (len(present) - 1))


def _independent(groups: ArrayLike) -> float:
    """Kish's effective number of images, were the members of a group all alike."""
    _, sizes = np.unique(groups, return_counts=True)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())
