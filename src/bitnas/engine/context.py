"""What the phases of one search share."""

import math
import statistics
import time
import zlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bitnas.data.dataset import Part
from bitnas.engine.dispatch import Dispatcher
from bitnas.engine.folds import Folds, plan_folds
from bitnas.engine.plan import Clock
from bitnas.engine.presets import Preset
from bitnas.engine.progress import Observer, Progress
from bitnas.engine.state import SearchFolder
from bitnas.engine.study import Study
from bitnas.engine.trial import Trial, best_so_far, ranked
from bitnas.model.calibration import Calibration, Logits
from bitnas.model.metrics import score
from bitnas.settings import SearchSettings
from bitnas.space import Design, Shape, seconds_per_image
from bitnas.space.starts import STARTS
from bitnas.tracking.runs import SearchRun
from bitnas.training.jobs import Fold, Job, Rows
from bitnas.workers.interface import Workers

_TICK_SECONDS = 0.5
_PACE_TRIALS = 9


@dataclass
class Context:
    """It holds the development images only: no phase that chooses anything can see the test."""

    settings: SearchSettings
    preset: Preset
    development: Part
    folder: SearchFolder
    study: Study
    clock: Clock
    workers: Workers
    run: SearchRun
    observer: Observer
    phase: str = "Waiting for workers"
    _ticked: float = field(default_factory=time.monotonic, init=False)

    @cached_property
    def image(self) -> Shape:
        _, height, width, channels = self.development.images.shape
        return Shape(channels, height, width)

    @cached_property
    def yardstick(self) -> Design:
        """The first starting design, as this search's space has it. Time is planned by its cost."""
        return self.preset.space.decode(self.preset.space.encode(STARTS[0]))

    @cached_property
    def dispatcher(self) -> Dispatcher:
        return Dispatcher(self.workers, self.workers.share(self.development.path), self.tick)

    @cached_property
    def folds(self) -> Folds:
        most = self.folder.state.folds or 1
        return plan_folds(self.development, self.preset, self.settings.seed, most)

    def wait_for_workers(self) -> None:
        while not self.dispatcher.has_room:
            self.dispatcher.wait()

    def enter(self, phase: str) -> None:
        self.phase = phase
        self.tick(at_once=True)

    def tick(self, *, at_once: bool = False) -> None:
        """Show progress, and note the time used so that a killed search resumes with the rest."""
        since = time.monotonic() - self._ticked
        if since < _TICK_SECONDS and not at_once:
            return
        self._ticked += since
        if self.settings.scheduler and not self.workers.ready():
            self.clock.refund(since)  # A cluster's queue can take longer than the whole search.
        self.folder.state.spent = self.clock.spent
        self.folder.save()
        trials = self.study.finished
        self.observer.show(
            Progress(
                self.phase,
                len(trials),
                self.settings.trials,
                best_so_far(trials)[-1] if trials else None,
                self.clock.left if self.clock.timed else None,
            )
        )

    def leaders(self) -> list[Trial]:
        """The best trials so far: those that may reach the finals, and whose weights are kept."""
        return ranked(self.study.finished)[: max(1, self.preset.finalists)]

    def full_epochs(self, design: Design) -> float:
        epochs = self.preset.epochs(design, len(self.development.labels))
        return min(epochs, self.settings.epochs or math.inf)

    def pace(self) -> float:
        """Real seconds for each second of the cost model.

        A search with no time limit ignores the clock, so that one seed gives one result.
        """
        paces = [trial.pace for trial in self.study.finished if trial.pace][-_PACE_TRIALS:]
        return statistics.median(paces) if paces and self.clock.timed else 1.0

    def model_seconds(self, design: Design, folds: tuple[Fold, ...], epochs: float) -> float:
        images = sum(len(fold.train) for fold in folds)
        return epochs * images * seconds_per_image(design, self.image)

    def full_seconds(self, design: Design, folds: tuple[Fold, ...]) -> float:
        return self.pace() * self.model_seconds(design, folds, self.full_epochs(design))

    def job(
        self,
        design: Design,
        folds: tuple[Fold, ...],
        seconds: float,
        name: str,
        least_auc: float | None = None,
    ) -> Job:
        """A training of full length, or of as much as fits in `seconds`. `name` seeds it."""
        epochs = self.full_epochs(design)
        if not self.clock.timed and not self.preset.fixed_epochs:
            epochs *= min(1.0, seconds / self.full_seconds(design, folds))
        return Job(
            design,
            self.development.labels,
            folds,
            epochs,
            seed=zlib.crc32(f"{self.settings.seed}/{name}".encode()),
            seconds=seconds if self.clock.timed else None,
            least_auc=least_auc,
        )

    def calibrate(self, rows: Rows, logits: Logits) -> Calibration:
        labels = self.development.labels[rows]
        return Calibration.fit(logits, labels) if self.preset.calibrate else Calibration()

    def assess(self, rows: Rows, logits: Logits) -> tuple[float, dict[str, float]]:
        """The fitness of out-of-fold predictions, and their metrics."""
        labels, calibration = self.development.labels[rows], self.calibrate(rows, logits)
        probabilities = calibration.probabilities(logits)
        metrics = score(labels, probabilities, calibration.threshold)
        metrics["brier"] = float(np.square(probabilities - labels).mean())
        # Like F1, the skill score is 1 when perfect; unlike F1, it moves with every probability.
        skill = 1 - metrics["brier"] / float(labels.var())
        smoothing = self.preset.smoothing
        return (1 - smoothing) * metrics["f1"] + smoothing * skill, metrics
