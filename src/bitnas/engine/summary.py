"""Gathers what the report of a search shows."""

import shlex
from dataclasses import dataclass
from importlib.metadata import version as installed_version

import numpy as np
from numpy.typing import NDArray

from bitnas.engine.ensemble import Ensemble
from bitnas.engine.progress import Observer
from bitnas.engine.resources import Resources
from bitnas.engine.result import SearchResult
from bitnas.engine.study import Study
from bitnas.engine.trial import Trial
from bitnas.model.evidence import HeldOut, recall_target
from bitnas.model.metrics import score
from bitnas.report.summary import (
    DrawnLayer,
    Network,
    OperatingPoint,
    Pictures,
    SearchSummary,
    TrialPoint,
    Weights,
)
from bitnas.settings import SearchSettings
from bitnas.space import Design, Signature
from bitnas.tracking.runs import SearchRun
from bitnas.training import tasks
from bitnas.training.jobs import Member, Rows, TrainingFailed

HEAT_MAPS = 8
_RECALLS_SHOWN = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
_EXPLAINING_SECONDS = 20
_LIBRARIES = ("bitnas", "torch", "lightning", "optuna", "mlflow", "numpy", "pillow")


@dataclass(frozen=True)
class Outcome:
    ensemble: Ensemble
    result: SearchResult
    rows: Rows  # of the development images that were `validated`
    validated: HeldOut
    tested: HeldOut


@dataclass(frozen=True)
class Summariser:
    resources: Resources
    settings: SearchSettings
    signature: Signature
    study: Study
    run: SearchRun
    observer: Observer

    def summarise(self, outcome: Outcome, *, private: bool) -> SearchSummary:
        """With `private`, the summary holds no image and no file name."""
        dataset, ensemble, result = self.resources.dataset, outcome.ensemble, outcome.result
        part, rows, scored = dataset.development, outcome.rows, outcome.validated
        if result.evaluation:
            part, rows, scored = dataset.test, np.arange(result.evaluation.images), outcome.tested
        summary = SearchSummary(
            name=result.name,
            version=result.version or 0,
            classes=result.classes,
            threshold=result.threshold,
            evaluation=result.evaluation,
            labels=scored.labels,
            probabilities=scored.probabilities,
            pictures=None if private else Pictures(part.images, part.names, rows),
            warnings=result.warnings(),
            remarks=result.remarks(),
            operating_points=operating_points(outcome.validated, result.threshold),
            trials=[_point(trial) for trial in sorted(self.study.finished, key=lambda t: t.number)],
            best_so_far=result.best_so_far,
            validation_images=len(outcome.rows),
            training_images=len(dataset.development.labels),
            networks=[
                self._network(trial, member.design)
                for trial, member in zip(ensemble.trials, ensemble.members, strict=True)
            ],
            parameters=result.parameters,
            flops=result.flops,
            bits=ensemble.winner.bits,
            bit_probabilities=self.study.bit_probabilities(result.design.family),
            audit=dataset.audit.lines(with_names=not private),
            recipe=self._recipe(private),
            latency_ms=result.latency_ms,
        )
        if summary.pictures and (worst := summary.mistakes[:HEAT_MAPS]):
            maps = self._explain(
                ensemble.members[0], part.images[rows[worst]], summary.called[worst]
            )
            summary.pictures.attention = dict(zip(worst, maps, strict=False))
        return summary

    def _network(self, trial: Trial, design: Design) -> Network:
        layers = [DrawnLayer(*layer) for layer in design.drawn(self.signature)]
        source = design.source
        weights = Weights(source.name, source.revision, source.licence) if source else None
        return Network(_point(trial), layers, design.fields(), weights)

    def _explain(
        self, member: Member, images: NDArray[np.uint8], called: NDArray[np.int64]
    ) -> list[NDArray[np.float32]]:
        explaining = self.resources.workers.submit(
            tasks.explain, member, self.signature, np.array(images), called
        )
        try:
            return list(explaining.result(_EXPLAINING_SECONDS))
        except (TrainingFailed, TimeoutError) as error:
            cause = str(error) or f"drawing them took over {_EXPLAINING_SECONDS} s"
            self.observer.say(f"The report has no heat maps: {cause}")
            return []

    def _recipe(self, private: bool) -> dict[str, str]:
        hidden = {"share_images", "workers", "device", "scheduler"}
        words = ["bitnas", "search", "DATA" if private else str(self.resources.source)]
        words += self.settings.arguments(without=hidden, private=private)
        return {
            "Command": shlex.join(words),
            "Seed": str(self.settings.seed),
            "Dataset digest": self.run.data.digest,
            "DVC hash": self.run.data.dvc_hash,
            "Git commit": self.run.described_commit,
            "MLflow run": self.run.run_id,
            "Versions": ", ".join(f"{name} {installed_version(name)}" for name in _LIBRARIES),
        }


def operating_points(validated: HeldOut, own_threshold: float) -> list[OperatingPoint]:
    """From the highest threshold down. More than two classes have no threshold."""
    if validated.probabilities.ndim > 1:
        return []

    def point(required: float | None, assured: bool, threshold: float) -> OperatingPoint:
        found = score(validated.labels, validated.probabilities, threshold)
        rates = found["recall"], 1 - found["specificity"], found["precision"]
        return OperatingPoint(required, assured, threshold, *rates)

    # Of the recalls that share a threshold, the highest that it assures, or else the lowest.
    targets = [recall_target(recall, validated) for recall in _RECALLS_SHOWN]
    ordered = [t for t in reversed(targets) if not t.assured] + [t for t in targets if t.assured]
    distinct = {target.threshold: target for target in ordered}.values()
    points = [point(None, True, own_threshold)]
    points += [point(target.recall, target.assured, target.threshold) for target in distinct]
    return sorted(points, key=lambda each: -each.threshold)


def _point(trial: Trial) -> TrialPoint:
    metrics = trial.metrics
    return TrialPoint(
        trial.number,
        metrics.get("f1", 0.0),
        int(metrics["parameters"]),
        trial.outcome,
        trial.design.family,
        metrics.get("latency_ms"),
    )
