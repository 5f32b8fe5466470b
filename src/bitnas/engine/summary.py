"""Gathers what the report of a search shows."""

import shlex
from dataclasses import dataclass
from importlib.metadata import version as installed_version

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Part
from bitnas.engine.ensemble import Ensemble
from bitnas.engine.progress import Observer
from bitnas.engine.resources import Resources
from bitnas.engine.result import SearchResult
from bitnas.engine.study import Study
from bitnas.report.summary import DrawnLayer, Mistake, SearchSummary, TrialPoint
from bitnas.settings import SearchSettings
from bitnas.space import Signature
from bitnas.tracking.runs import SearchRun
from bitnas.training import tasks
from bitnas.training.jobs import Rows, TrainingFailed

MISTAKES_SHOWN = 8
_EXPLAINING_SECONDS = 20
_LIBRARIES = ("bitnas", "torch", "lightning", "optuna", "mlflow", "numpy", "pillow")


@dataclass(frozen=True)
class Summariser:
    resources: Resources
    settings: SearchSettings
    signature: Signature
    study: Study
    run: SearchRun
    observer: Observer

    def summarise(
        self,
        ensemble: Ensemble,
        result: SearchResult,
        test_probabilities: NDArray[np.float32],
        *,
        private: bool,
    ) -> SearchSummary:
        """With `private`, the summary holds no image and no file name."""
        dataset = self.resources.dataset
        if result.evaluation:
            part, rows = dataset.test, np.arange(len(test_probabilities))
            probabilities = test_probabilities
        else:
            part, (rows, first) = dataset.development, np.unique(ensemble.rows, return_index=True)
            probabilities = ensemble.calibration.probabilities(ensemble.logits[first]).astype(
                np.float32
            )
        return SearchSummary(
            name=result.name,
            version=result.version or 0,
            classes=result.classes,
            threshold=result.threshold,
            evaluation=result.evaluation,
            labels=part.labels[rows],
            probabilities=probabilities,
            trials=[
                TrialPoint(
                    trial.number,
                    trial.metrics.get("f1", 0.0),
                    int(trial.metrics["parameters"]),
                    int(trial.metrics["flops"]),
                    trial.outcome,
                    trial.bits,
                )
                for trial in sorted(self.study.finished, key=lambda trial: trial.number)
            ],
            winner=ensemble.winner.number,
            layers=[DrawnLayer(*layer) for layer in result.design.drawn(self.signature)],
            design=dict(result.design.fields()),
            members=result.members,
            parameters=result.parameters,
            flops=result.flops,
            bit_probabilities=self.study.bit_probabilities(),
            mistakes=[] if private else self._mistakes(ensemble, part, rows, probabilities),
            audit=dataset.audit.lines(with_names=not private),
            recipe=self._recipe(private),
        )

    def _mistakes(
        self, ensemble: Ensemble, part: Part, rows: Rows, probabilities: NDArray[np.float32]
    ) -> list[Mistake]:
        labels = part.labels[rows]
        called = probabilities.astype(float) >= ensemble.calibration.threshold
        wrong = np.flatnonzero(called != labels)
        worst = wrong[np.argsort(-np.abs(probabilities - labels)[wrong])][:MISTAKES_SHOWN]
        if not len(worst):
            return []
        images = np.array(part.images[rows[worst]])
        explaining = self.resources.workers.submit(
            tasks.explain, ensemble.members[0], self.signature, images, called[worst]
        )
        try:
            maps = explaining.result(_EXPLAINING_SECONDS)
        except (TrainingFailed, TimeoutError) as error:
            cause = str(error) or f"drawing them took over {_EXPLAINING_SECONDS} s"
            self.observer.say(f"The report has no pictures of the mistakes: {cause}")
            return []
        return [
            Mistake(part.names[rows[k]], image, attention, int(labels[k]), float(probabilities[k]))
            for k, image, attention in zip(worst, images, maps, strict=True)
        ]

    def _recipe(self, private: bool) -> dict[str, str]:
        hidden = {"share_images", "workers", "device", "scheduler"}
        options = self.settings.model_dump(exclude_defaults=True, exclude=hidden)
        if private:
            options |= {
                name: name.upper() for name in ("labels", "group_pattern") if name in options
            }
        words = ["bitnas", "search", "DATA" if private else str(self.resources.source)]
        for name, value in options.items():
            words += [
                f"--{name.replace('_', '-')}",
                f"{value:g}s" if name == "time" else str(value),
            ]
        return {
            "Command": shlex.join(words),
            "Seed": str(self.settings.seed),
            "Dataset digest": self.run.data.digest,
            "DVC hash": self.run.data.dvc_hash,
            "Git commit": self.run.git_commit or "none",
            "MLflow run": self.run.run_id,
            "Versions": ", ".join(f"{name} {installed_version(name)}" for name in _LIBRARIES),
        }
