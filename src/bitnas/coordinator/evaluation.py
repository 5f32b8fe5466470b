"""Scores a stored model on labelled images that it did not train on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import StringIO
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitnas.data.copies.fingerprints import recognised
from bitnas.data.dataset import Dataset
from bitnas.data.prepare import prepare_for_model
from bitnas.data.sources.memory import Data, take_data
from bitnas.data.sources.samples import fold, some
from bitnas.errors import UserError
from bitnas.model.evidence import recall_line
from bitnas.model.metrics import Evaluation
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE, OutOfFold, named_copy
from bitnas.model.table import SCORED_COLUMNS, write_scored
from bitnas.model.task import Task
from bitnas.settings import DataSettings
from bitnas.storage import write_whole
from bitnas.tracking.loading import StoredModel, load_with_provenance, version_file
from bitnas.tracking.provenance import KEY_ADVICE
from bitnas.tracking.store import state_folder


@dataclass(frozen=True)
class Scored:
    """A model's scores, and one row for each image behind them."""

    model: str
    classes: tuple[str, ...]  # of two: negative, positive
    threshold: float
    evaluation: Evaluation
    scope: list[str]  # sentences that say which images were scored
    left_out: int
    names: list[str]
    labels: NDArray[np.int64]  # indices into `classes`
    probabilities: NDArray[np.float32]  # of the positive class or, with more, [N, classes]
    min_recall: float | None = None
    fair: bool = True  # False if what it trained on is unknown, and so could not be left out

    def __str__(self) -> str:
        recall = self.evaluation.metrics.get("recall")
        required = [recall_line(self.min_recall, recall)] if self.min_recall and recall else []
        return "\n".join(self.evaluation.lines() + required)

    def as_json(self) -> dict[str, object]:
        binary = Task(self.classes).binary
        return {
            "model": self.model,
            "classes": self.classes,
            "positive": self.classes[1] if binary else None,
            "threshold": self.threshold if binary else None,
            "min_recall": self.min_recall,
            "images": self.evaluation.images,
            "positives": self.evaluation.positives,
            "left_out": self.left_out,
            "fair": self.fair,
            **self.evaluation.flat(),
            **self.evaluation.details(self.classes),
        }

    def write_predictions(self, file: Path) -> None:
        task, names, text = Task(self.classes), np.array(self.classes, object), StringIO()
        called = task.decide(self.probabilities, self.threshold)
        columns = names[self.labels], names[called], task.confidence(self.probabilities)
        write_scored(zip(self.names, *columns, strict=True), text)
        try:
            write_whole(file, text.getvalue().encode(errors="surrogateescape"))
        except OSError as error:
            raise UserError(f"--predictions {file} cannot be written: {error.strerror}.") from None


def evaluate(
    model: str | os.PathLike[str],
    data: Any,
    *,
    predictions: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Scored:
    """Score a model on labelled images that it did not train on.

    `data` is as for `bitnas.search`.
    The options are those of `bitnas evaluate`, with `_` for `-`.

        print(bitnas.evaluate("xrays", "may/", predictions="may.csv"))
    """
    source = take_data(data, options)
    settings, file = DataSettings.parse(**options), Path(predictions) if predictions else None
    if file and (file.suffix.lower() != ".csv" or file.is_dir()):
        raise UserError(f"--predictions {file}: give the name of a file that ends in .csv.")
    # Any other table may be someone's labels.
    if file and file.is_file() and not _holds_predictions(file):
        raise UserError(f"--predictions {file} would replace another table. Give a new name.")
    scored = evaluate_model(os.fspath(model), source, settings)
    if file:
        scored.write_predictions(file)
    return scored


def evaluate_model(model: str, data: Data, settings: DataSettings) -> Scored:
    """Score the test split of `data`, or else all of it, less what the model trained on."""
    stored = load_with_provenance(model)
    card = stored.classifier.card
    dataset = read_for(stored, data, settings, card.classes)
    part = dataset.test
    unseen = unseen_rows(dataset, [stored], data)
    labels, groups = part.labels[unseen], part.groups[unseen]
    kinds = [dataset.kinds[kind] for kind in part.kinds[unseen]]
    probabilities = stored.classifier.probabilities(part.images[unseen])
    return Scored(
        model=stored.title,
        classes=card.classes,
        threshold=card.threshold,
        evaluation=card.task.evaluate(labels, probabilities, card.threshold, groups, kinds),
        scope=_scope(stored, dataset, data, labels),
        left_out=len(unseen) - len(labels),
        names=list(compress(part.names, unseen)),
        labels=labels,
        probabilities=probabilities,
        min_recall=card.min_recall,
        fair=bool(stored.provenance and not stored.provenance.sealed_groups),
    )


def out_of_fold_of(model: str) -> OutOfFold:
    """A version's out-of-fold predictions. They have names in the project that made them."""
    if (registered := version_file(model, OUT_OF_FOLD_FILE)) is None:
        raise UserError(
            f"{model} has no out-of-fold predictions: it is an exported file, is from bitnas 0.1, "
            f"or has lost its {OUT_OF_FOLD_FILE}. Search again, and give the new version."
        )
    if (named := named_copy(state_folder(), registered)).is_file():
        fix = "Delete it. `bitnas review` then needs --data."
        return OutOfFold.parse(named.read_bytes(), str(named), fix)
    return OutOfFold.parse(registered, f"{model}'s {OUT_OF_FOLD_FILE}")


def read_for(
    model: StoredModel, data: Data, settings: DataSettings, classes: tuple[str, ...]
) -> Dataset:
    card = model.classifier.card
    sides = ("--positive", settings.positives), ("--negative", settings.negatives)
    for (option, named), opposite in zip(sides, card.classes, strict=False):
        if card.task.binary and fold(opposite) in map(fold, named):
            raise UserError(
                f"{option} {opposite} would count every right answer as wrong: {model.title} "
                f"detects {card.classes[1]}, not {card.classes[0]}. Leave it out."
            )
    return prepare_for_model(
        data,
        settings,
        state=state_folder(),
        preprocessing=card.preprocessing,
        classes=classes,
        trace_groups=bool(model.provenance and not model.provenance.trained_group_ids),
    )


def unseen_rows(dataset: Dataset, models: Sequence[StoredModel], data: Data) -> NDArray[np.bool_]:
    """The test images that none of the models trained on. Raises if there are none."""
    part = dataset.test
    records = [model.provenance for model in models if model.provenance]
    unseen = np.ones(len(part.labels), bool)
    for record in records:
        copies = compress(part.image_ids, recognised(part.wave_signs, record.fingerprints))
        # Its own test images were compared with the training images in full, which is surer.
        trained = {*record.trained_image_ids, *set(copies).difference(record.test_image_ids)}
        record = replace(record, trained_image_ids=list(trained))
        # One that was searched without groups has trained on them all the same.
        for known in (dataset.image_groups, *(each.image_groups for each in records)):
            record = record.knowing(known)
        unseen &= record.unseen(part.image_ids, part.groups, part.group_ids)
    if not unseen.any():
        trainers = " or ".join(model.title for model in models)
        raise UserError(
            f"{data} has no images to score, apart from those that {trainers} trained on. "
            "Give images that were kept out of training."
        )
    return unseen


def _holds_predictions(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.readline().strip() in (b"", ",".join(SCORED_COLUMNS).encode())


def _scope(
    model: StoredModel, dataset: Dataset, data: Data, labels: NDArray[np.int64]
) -> list[str]:
    scored, total = len(labels), len(dataset.test.labels)
    count = f"all {total}" if scored == total else f"{scored} of the {total}"
    place = f"the test split of {data}" if dataset.audit.test_split == "own" else str(data)
    binary = model.classifier.card.task.binary
    positive = f", with {dataset.classes[1]!r} as the positive class" if binary else ""
    lines = [f"Scored {model.title} on {count} images in {place}{positive}."]
    present = set(labels.tolist())
    if absent := [name for label, name in enumerate(dataset.classes) if label not in present]:
        lines.append(f"None of them is {some(absent)}, so no score covers that.")
    if unlisted := len(dataset.audit.unlisted):
        lines.append(f"Skipped {unlisted} that have no label.")
    if model.provenance is None:
        lines.append(
            "This model has no record of its training images, so none could be left out. "
            "A registered version has one."
        )
        return lines
    if scored < total:
        lines.append(
            f"Left out {total - scored} that it trained on, in some copy or through their group."
        )
    if model.provenance.sealed_groups:
        lines.append(
            "This is not a fair test: images of groups that it trained on may be among these. "
            f"Its groups are encrypted, and {KEY_ADVICE}."
        )
    if model.provenance.trained_group_ids and not any(dataset.test.group_ids):
        lines.append(
            "It trained on grouped images, and these have no groups. Give --labels or "
            "--group-pattern as for the search, so that those groups are left out too."
        )
    return lines
