"""From out-of-fold predictions to metrics, a fitness and a calibration."""

from dataclasses import dataclass

from bitnas.engine.presets import Preset
from bitnas.model.calibration import Calibration, Labels, Logits
from bitnas.model.task import Task
from bitnas.training.jobs import Rows


@dataclass(frozen=True)
class Scorer:
    task: Task
    labels: Labels  # of the development images: nothing that chooses can see the test
    preset: Preset

    def calibrate(self, rows: Rows, logits: Logits) -> Calibration:
        if not self.preset.calibrate:
            return Calibration()
        return self.task.calibrate(logits, self.labels[rows])

    def assess(self, rows: Rows, logits: Logits) -> tuple[float, dict[str, float]]:
        """The fitness and the metrics."""
        labels, calibration = self.labels[rows], self.calibrate(rows, logits)
        probabilities = calibration.probabilities(logits)
        metrics = self.task.score(labels, probabilities, calibration.threshold)
        metrics["brier"] = float(self.task.squared_errors(labels, probabilities).mean())
        # Like F1, the skill score is 1 when perfect; unlike F1, it moves with every probability.
        skill = 1 - metrics["brier"] / self.task.guessing_error(labels)
        smoothing = self.preset.smoothing
        return (1 - smoothing) * metrics["f1"] + smoothing * skill, metrics
