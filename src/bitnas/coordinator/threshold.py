"""Registers a version's networks again, at another operating point."""

from dataclasses import dataclass, replace

from bitnas.coordinator.evaluation import out_of_fold_of
from bitnas.errors import UserError
from bitnas.model.card import WEIGHTS_FILE, stamp
from bitnas.model.evidence import HeldOut, RecallTarget, recall_target
from bitnas.model.metrics import Evaluation
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE
from bitnas.settings import SearchSettings
from bitnas.storage import digest
from bitnas.tracking.listing import list_versions
from bitnas.tracking.loading import existing_store, load_with_provenance, version_file
from bitnas.tracking.origin import Origin
from bitnas.tracking.registry import register


@dataclass(frozen=True)
class Retuned:
    model: str  # the new version
    original: str
    champion: bool
    classes: tuple[str, ...]
    previous_threshold: float
    target: RecallTarget
    evaluation: Evaluation | None  # on the search's test split

    def __str__(self) -> str:
        tested = self.evaluation
        lines = [
            f"{self.model} is {self.original} with a threshold of {self.target.threshold:.3g} "
            f"in place of {self.previous_threshold:.3g}.",
            *self.target.lines(tested.metrics.get("recall") if tested else None),
        ]
        if tested:
            lines += ["", "On the test images:", *(f"  {line}" for line in tested.lines())]
        return "\n".join(line.rstrip() for line in lines)

    def as_json(self) -> dict[str, object]:
        tested = self.evaluation
        return {
            "model": self.model,
            "original": self.original,
            "champion": self.champion,
            "threshold": self.target.threshold,
            "min_recall": self.target.recall,
            "recall_assured": self.target.assured,
            "test": tested.flat("test_") if tested else {},
            **(tested.details(self.classes) if tested else {}),
        }


def set_threshold(model: str, min_recall: float) -> Retuned:
    """The threshold comes from out-of-fold predictions, so the test split still judges it."""
    SearchSettings.parse(min_recall=min_recall)
    stored = load_with_provenance(model)
    card, record = stored.classifier.card, stored.provenance
    card.task.require_positive("--min-recall")
    name, _, number = stored.title.rpartition("/")
    if record is None or not number.isdigit() or "/" in name:
        raise UserError(f"{model} is not a registered version. Give NAME or NAME/3.")
    held = out_of_fold_of(stored.title)
    target = recall_target(min_recall, HeldOut(held.labels, held.probabilities, held.groups))

    evaluation = None
    if len(record.test_labels):
        evaluation = card.task.evaluate(
            record.test_labels, record.test_probabilities, target.threshold, record.test_groups
        )
    (original,) = list_versions(name, int(number))
    metrics = original.metrics | {"threshold": target.threshold}
    metrics |= evaluation.flat("test_") if evaluation else {}
    moved = replace(card, threshold=target.threshold, min_recall=min_recall)
    graph = stamp(stored.classifier.graph, moved)
    registered = register(
        Origin.of_version(existing_store(name), name, int(number)),
        key=digest(graph),
        graph=graph,
        weights=version_file(stored.title, WEIGHTS_FILE) or b"",
        provenance=record,
        description=f"The networks of version {number}, set for a recall of {min_recall:g}.",
        metrics=metrics,
        files={OUT_OF_FOLD_FILE: version_file(stored.title, OUT_OF_FOLD_FILE) or b""},
    )
    return Retuned(
        model=f"{name}/{registered.version}",
        original=stored.title,
        champion=registered.champion,
        classes=card.classes,
        previous_threshold=card.threshold,
        target=target,
        evaluation=evaluation,
    )
