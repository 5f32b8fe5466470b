"""What a model is asked to tell apart. Nothing else counts classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitnas.errors import UserError
from bitnas.model.calibration import Calibration, Labels, Logits
from bitnas.model.metrics import Evaluation, decide, evaluate, score

Loss = Literal["binary", "softmax"]


@dataclass(frozen=True)
class Task:
    """With two classes, (negative, positive), an image has one logit and one probability: [N].

    With more, it has one of each for every class, [N, classes], and the threshold is unused.
    """

    classes: tuple[str, ...]

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def loss(self) -> Loss:
        return "binary" if self.binary else "softmax"

    @property
    def outputs(self) -> int:
        """How many logits a network gives an image."""
        return 1 if self.binary else len(self.classes)

    def calibrate(self, logits: Logits, labels: Labels) -> Calibration:
        """Fit on out-of-fold predictions."""
        return Calibration.fit(logits, labels)

    def decide(self, probabilities: ArrayLike, threshold: float) -> NDArray[np.int64]:
        """The index of each image's predicted class."""
        return decide(probabilities, threshold)

    def by_class(self, probabilities: ArrayLike) -> NDArray[np.floating[Any]]:
        """Probabilities as [N, classes], for two classes too."""
        given = np.asarray(probabilities)
        return np.stack([1 - given, given], axis=1) if self.binary else given

    def score(self, labels: Labels, probabilities: ArrayLike, threshold: float) -> dict[str, float]:
        return score(labels, probabilities, threshold)

    def squared_errors(self, labels: Labels, probabilities: ArrayLike) -> NDArray[np.float64]:
        """Each image's part of the Brier score, from 0 to 1."""
        gaps = self.by_class(np.array(probabilities, float))
        gaps[np.arange(len(labels)), labels] -= 1
        errors: NDArray[np.float64] = np.square(gaps).sum(axis=1) / 2
        return errors

    def guessing_error(self, labels: Labels) -> float:
        """The Brier score of always answering with the classes' shares."""
        return float(1 - np.square(np.bincount(labels) / len(labels)).sum()) / 2

    def evaluate(
        self,
        labels: Labels,
        probabilities: ArrayLike,
        threshold: float,
        groups: ArrayLike,
        kinds: Sequence[str] = (),
    ) -> Evaluation:
        return evaluate(labels, probabilities, threshold, groups, self.classes, kinds)

    def confidence(self, probabilities: ArrayLike) -> NDArray[np.floating[Any]]:
        """The one probability shown for each image: the positive class's, or else the highest."""
        given = np.asarray(probabilities)
        return given if self.binary else given.max(axis=1)

    def require_positive(self, option: str) -> None:
        if not self.binary:
            raise UserError(
                f"{option} needs a positive class, and there are {len(self.classes):,} classes. "
                "Search with --positive CLASS, or with --negative CLASS to detect all the others."
            )
