"""With the winner fixed: build the model, test it once, register it, write the report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bitnas.data.copies.fingerprints import fingerprints
from bitnas.data.sources.memory import Data
from bitnas.engine.assembly import Assembled
from bitnas.engine.ensemble import Ensemble
from bitnas.engine.progress import Observer
from bitnas.engine.resources import Resources
from bitnas.engine.result import SearchResult
from bitnas.engine.study import Study
from bitnas.engine.summary import Outcome, Summariser
from bitnas.engine.trial import best_so_far, size_front
from bitnas.model.card import ModelCard, stamp
from bitnas.model.classifier import Classifier
from bitnas.model.evidence import HeldOut, recall_target, shows_skill
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE, OutOfFold, named_copy
from bitnas.report.page import render_report
from bitnas.report.review import announce_review
from bitnas.settings import SearchSettings
from bitnas.space import Signature
from bitnas.storage import write_whole
from bitnas.tracking.judged import versions_judged
from bitnas.tracking.registry import Provenance, register
from bitnas.tracking.runs import SearchRun
from bitnas.tracking.store import state_folder
from bitnas.tracking.versions import Versions
from bitnas.training.jobs import Rows

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Publisher:
    resources: Resources
    settings: SearchSettings
    signature: Signature
    study: Study
    run: SearchRun
    observer: Observer
    notes: Sequence[str] = ()  # sentences on how the search went

    def ship(self, assembled: Assembled, key: str | None) -> SearchResult:
        """`key` names the version among this run's. Without one, the model is only tested."""
        dataset, ensemble = self.resources.dataset, assembled.ensemble
        rows, first = np.unique(ensemble.rows, return_index=True)
        calibrated = ensemble.calibration.probabilities(ensemble.logits[first]).astype(np.float32)
        development = dataset.development
        validated = HeldOut(development.labels[rows], calibrated, development.groups[rows])
        threshold, target = ensemble.calibration.threshold, None
        if min_recall := self.settings.min_recall:
            target = recall_target(min_recall, validated)
            threshold = min(threshold, target.threshold)
            target = replace(target, threshold=threshold)
        card = ModelCard(dataset.classes, dataset.preprocessing, threshold, min_recall)
        graph = stamp(assembled.graph, card)

        # The test runs the shipped graph, so its score is the one that `predict` gives.
        test, evaluation = dataset.test, None
        probabilities = Classifier(graph).probabilities(test.images)
        if len(test.labels):
            kinds = np.array(dataset.kinds)[test.kinds].tolist()
            evaluation = card.task.evaluate(
                test.labels, probabilities, threshold, test.groups, kinds
            )
        tested = HeldOut(test.labels, probabilities, test.groups)

        cost = ensemble.cost(self.signature)
        result = SearchResult(
            name=self.run.name,
            version=None,
            champion=False,
            run_id=self.run.run_id,
            report=None,
            classes=dataset.classes,
            trials=len(self.study.finished),
            best_so_far=best_so_far(self.study.finished),
            design=ensemble.winner.design,
            members=len(ensemble.members),
            parameters=int(cost.parameters),
            flops=int(cost.flops),
            threshold=card.threshold,
            validation_f1=ensemble.winner.metrics["f1"],
            evaluation=evaluation,
            shows_skill=shows_skill(validated, tested, len(self.study.finished)),
            required_recall=target,
            notes=tuple(self.notes),
            latency_ms=assembled.latency_ms,
        )
        metrics = self._log(ensemble, result)
        if key is None:
            return result

        registered = register(
            self.run,
            key=key,
            graph=graph,
            weights=ensemble.to_safetensors(),
            provenance=Provenance(
                development.image_ids,
                [group for groups in development.group_ids for group in groups],
                test.image_ids,
                test.labels,
                probabilities,
                test.groups,
                dataset.image_groups,
                result.shows_skill,
                fingerprints=fingerprints(development.wave_signs, development.groups),
            ),
            description=_description(result),
            metrics=metrics,
            files={OUT_OF_FOLD_FILE: self._keep_out_of_fold(rows, validated, assembled)},
        )
        report = state_folder() / "reports" / result.name / f"version-{registered.version}.html"
        earlier = [
            n for n in Versions(self.run.store, result.name).numbers if n != registered.version
        ]
        result = replace(
            result,
            version=registered.version,
            champion=registered.champion,
            report=report,
            versions_judged=bool(evaluation)
            + versions_judged(result.name, earlier, test.image_ids),
        )
        announce_review(state_folder(), result.name, registered.version)
        self._write_report(report, Outcome(ensemble, result, rows, validated, tested))
        self.run.conclude(result.verdict(), [trial.record().key for trial in ensemble.trials])
        return result

    def _keep_out_of_fold(self, rows: Rows, validated: HeldOut, assembled: Assembled) -> bytes:
        """Save the predictions with their images' names, and return the copy to register."""
        dataset = self.resources.dataset
        named = OutOfFold(
            classes=list(dataset.classes),
            image_ids=[dataset.development.image_ids[row] for row in rows],
            names=[dataset.development.names[row] for row in rows],
            source=str(self.resources.source),
            reading=_reading(self.resources.source, self.settings),
            strangeness=assembled.strangeness[rows],
            **vars(validated),
        )
        registered = named.anonymous().to_bytes()
        write_whole(named_copy(state_folder(), registered), named.to_bytes())
        return registered

    def _write_report(self, report: Path, outcome: Outcome) -> None:
        summariser = Summariser(
            self.resources, self.settings, self.signature, self.study, self.run, self.observer
        )

        def page(private: bool) -> str:
            return render_report(summariser.summarise(outcome, private=private))

        whole = page(private=False)
        write_whole(report, whole.encode())
        private = self.run.store.remote and not self.settings.share_images
        with TemporaryDirectory() as scratch:
            shared = Path(scratch, REPORT_FILE)
            shared.write_text(page(True) if private else whole, encoding="utf-8")
            self.run.log_file(shared)

    def _log(self, ensemble: Ensemble, result: SearchResult) -> dict[str, float]:
        """Put the outcome on the search's run, and return the metrics that describe the model."""
        metrics = result.test | {
            "validation_f1": result.validation_f1,
            "threshold": result.threshold,
            "members": result.members,
            "parameters": result.parameters,
            "flops": result.flops,
            "latency_ms": result.latency_ms or 0.0,
        }
        self.run.log_summary(
            metrics=metrics | {"trials": result.trials},
            curves={"best_f1": result.best_so_far},
            tags={
                "winner": f"trial {ensemble.winner.number}",
                "size_front": ", ".join(
                    f"trial {each.number}: F1 {each.metrics['f1']:.3f} with "
                    f"{each.metrics['parameters']:.0f} parameters"
                    for each in size_front(self.study.finished)
                ),
            },
        )
        return metrics


def _reading(source: Data, settings: SearchSettings) -> str:
    if not isinstance(source, Path):
        return ""
    options = settings.model_dump(mode="json", exclude_defaults=True, exclude={"scheduler"})
    if settings.labels and settings.labels.exists():  # Else it names a table inside the data.
        options["labels"] = str(settings.labels.absolute())
    return json.dumps({"data": str(source.absolute()), "options": options})


def _description(result: SearchResult) -> str:
    task = f"Sorts images into {len(result.classes):,} classes"
    if len(result.classes) == 2:
        task = "Tells {1} from {0}".format(*result.classes)
    tested = "Not tested."
    if (found := result.evaluation) and "f1" in found.metrics:
        tested = f"Test {found.title('f1')} {found.metrics['f1']}."
    return f"{task}. {tested} {result.parameters:,} parameters; the best of {result.trials} trials."
