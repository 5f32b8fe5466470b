"""Scores a stored model on labelled images that it did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Dataset
from bitnas.data.prepare import prepare_for_model
from bitnas.data.sources.samples import fold
from bitnas.errors import UserError
from bitnas.model.metrics import Evaluation, evaluate
from bitnas.settings import DataSettings
from bitnas.tracking.loading import StoredModel, load_with_provenance
from bitnas.tracking.store import state_folder


@dataclass(frozen=True)
class Scored:
    """A model's scores, and one row for each image behind them."""

    model: str
    classes: tuple[str, str]  # negative, positive
    threshold: float
    evaluation: Evaluation
    scope: list[str]  # sentences that say which images were scored
    left_out: int
    names: list[str]
    labels: NDArray[np.uint8]
    probabilities: NDArray[np.float32]

    def as_json(self) -> dict[str, object]:
        return {
            "model": self.model,
            "positive": self.classes[1],
            "threshold": self.threshold,
            "images": self.evaluation.images,
            "positives": self.evaluation.positives,
            "left_out": self.left_out,
            "beats_guessing": self.evaluation.beats_guessing,
            **self.evaluation.flat(),
        }


def evaluate_model(model: str, data: Path, settings: DataSettings) -> Scored:
    """Score the test split of `data`, or else all of it, less what the model trained on."""
    stored = load_with_provenance(model)
    card = stored.classifier.card
    dataset = read_for(stored, data, settings)
    part = dataset.test
    unseen = unseen_rows(dataset, [stored], data)
    labels = part.labels[unseen]
    probabilities = stored.classifier.probabilities(part.images[unseen])
    return Scored(
        model=stored.title,
        classes=card.classes,
        threshold=card.threshold,
        evaluation=evaluate(labels, probabilities, card.threshold, part.groups[unseen]),
        scope=_scope(stored, dataset, data, len(labels)),
        left_out=len(unseen) - len(labels),
        names=list(compress(part.names, unseen)),
        labels=labels,
        probabilities=probabilities,
    )


def read_for(model: StoredModel, data: Path, settings: DataSettings) -> Dataset:
    card = model.classifier.card
    negative, positive = card.classes
    if settings.positive is not None and fold(settings.positive) == fold(negative):
        raise UserError(
            f"--positive {settings.positive} would count every right answer as wrong: "
            f"{model.title} detects {positive}, and {negative} is its other class. Leave it out."
        )
    return prepare_for_model(
        data, settings, state=state_folder(), preprocessing=card.preprocessing, classes=card.classes
    )


def unseen_rows(dataset: Dataset, models: Sequence[StoredModel], data: Path) -> NDArray[np.bool_]:
    """The test images that none of the models trained on. Raises unless both classes are left."""
    part = dataset.test
    unseen = np.ones(len(part.labels), bool)
    for model in models:
        if model.provenance is not None:
            unseen &= model.provenance.unseen(part.image_ids, part.groups, part.group_ids)
    missing = [
        name for label, name in enumerate(dataset.classes) if label not in part.labels[unseen]
    ]
    if missing:
        kind = "images" if len(missing) == 2 else f"{missing[0]!r} images"
        trainers = " or ".join(model.title for model in models)
        raise UserError(
            f"{data} has no {kind} to score, apart from those that {trainers} trained on. "
            "Give images of both classes that were kept out of training."
        )
    return unseen


def _scope(model: StoredModel, dataset: Dataset, data: Path, scored: int) -> list[str]:
    total = len(dataset.test.labels)
    count = f"all {total}" if scored == total else f"{scored} of the {total}"
    place = f"the test split of {data}" if dataset.audit.test_split == "own" else str(data)
    lines = [
        f"Scored {model.title} on {count} images in {place}, "
        f"with {dataset.classes[1]!r} as the positive class."
    ]
    if unlisted := len(dataset.audit.unlisted):
        lines.append(f"Skipped {unlisted} that have no label.")
    if model.provenance is None:
        lines.append(
            "This model has no record of its training images, so none could be left out. "
            "A registered version has one."
        )
        return lines
    if scored < total:
        lines.append(f"Left out {total - scored} that it trained on, or on whose group it trained.")
    if model.provenance.trained_group_ids and not any(dataset.test.group_ids):
        lines.append(
            "It trained on grouped images, and these have no groups. Give --labels or "
            "--group-pattern as for the search, so that those groups are left out too."
        )
    return lines
