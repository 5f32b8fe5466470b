"""What a model is asked to tell apart. Nothing else counts classes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitnas.model import metrics
from bitnas.model.calibration import Calibration, Labels, Logits

Loss = Literal["binary", "softmax"]


@dataclass(frozen=True)
class Task:
    """With two classes, (negative, positive), an image has one logit and one probability: [N]."""

    classes: tuple[str, ...]

    @property
    def loss(self) -> Loss:
        return "binary"

    @property
    def outputs(self) -> int:
        """How many logits a network gives an image."""
        return 1

    def calibrate(self, logits: Logits, labels: Labels) -> Calibration:
        """Fit on out-of-fold predictions."""
        return Calibration.fit(logits, labels)

    def decide(self, probabilities: ArrayLike, threshold: float) -> NDArray[np.int64]:
        """The index of each image's predicted class."""
        return (np.asarray(probabilities, float) >= threshold).astype(np.int64)

    def score(self, labels: Labels, probabilities: ArrayLike, threshold: float) -> dict[str, float]:
        return metrics.score(labels, probabilities, threshold)

    def squared_errors(self, labels: Labels, probabilities: ArrayLike) -> NDArray[np.float64]:
        """Each image's part of the Brier score."""
        errors: NDArray[np.float64] = np.square(np.asarray(probabilities, float) - labels)
        return errors

    def guessing_error(self, labels: Labels) -> float:
        """The Brier score of always answering with the classes' shares."""
        return float(labels.var())

    def evaluate(
        self, labels: Labels, probabilities: ArrayLike, threshold: float, groups: ArrayLike
    ) -> metrics.Evaluation:
        return metrics.evaluate(labels, probabilities, threshold, groups)
