"""Sends one search's trainings to the workers."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

from bitnas.engine.dispatch import Answer, Dispatcher
from bitnas.engine.plan import Planner
from bitnas.model.calibration import Labels
from bitnas.space import Design
from bitnas.training.jobs import Fold, Job, Rows


@dataclass(frozen=True)
class Trainings:
    dispatcher: Dispatcher
    labels: Labels
    loss: str
    seed: int
    groups: Rows
    base: Callable[[Design], str | None]

    def start(
        self,
        plan: Planner,
        design: Design,
        folds: tuple[Fold, ...],
        seconds: float,
        name: str,
        then: Callable[[Answer], None],
        *,
        least_auc: float | None = None,
        least_epochs: float = 0.0,
        threads: int = 1,
    ) -> None:
        """A training of full length, or of as much as fits in `seconds`. `name` seeds it."""
        job = Job(
            design,
            plan.signature,
            self.labels,
            folds,
            plan.epochs_within(design, folds, seconds),
            seed=zlib.crc32(f"{self.seed}/{name}".encode()),
            seconds=seconds if plan.timed else None,
            least_auc=least_auc,
            threads=threads,
            loss=self.loss,
            least_epochs=least_epochs,
            base=self.base(design),
            groups=self.groups,
        )
        self.dispatcher.start(job, then)
