"""Finds the training images whose labels are probably wrong, and those unlike the rest."""

import json
import os
import shlex
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from bitnas.coordinator.evaluation import out_of_fold_of
from bitnas.data.labels.classes import Wanted, model_classes, spellings
from bitnas.data.labels.columns import NO_COLUMN
from bitnas.data.labels.writing import LEFT_OUT, headings
from bitnas.data.relisting import Listing, relist
from bitnas.data.sources.memory import Data, take_data
from bitnas.data.sources.samples import Sample, fold, some
from bitnas.errors import UserError
from bitnas.model.out_of_fold import OutOfFold
from bitnas.model.suspects import Labelled, Suspect, rank
from bitnas.model.table import as_path, as_text, write_row
from bitnas.report.review import LabelsFile, page_path, render_review
from bitnas.settings import DataSettings, SearchSettings
from bitnas.storage import write_whole
from bitnas.tracking.loading import StoredModel, load_with_provenance
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.store import state_folder

_GIVE_DATA = "Give the searched data with --data DATA, and the search's data options."


@dataclass(frozen=True)
class Review:
    model: str
    suspects: list[Suspect]  # every image that can be judged, the likeliest wrong label first
    training_images: int
    page: Path | None = None
    notes: tuple[str, ...] = ()

    @property
    def outliers(self) -> list[Suspect]:
        """The images that are unlike the others, the strangest first."""
        strange = [each for each in self.suspects if (each.strangeness or 0) > 1]
        return sorted(strange, key=lambda each: -(each.strangeness or 0))

    def __str__(self) -> str:
        judged = len(self.suspects)
        doubted = sum(each.suggested != each.label for each in self.suspects)
        lines = [f"{self.model} disagrees with {doubted:,} of {judged:,} training labels."]
        if judged < self.training_images:
            lines.append(
                f"The other {self.training_images - judged:,} training images are not ranked: they "
                "have left the data, or have no out-of-fold prediction. A search with pretrained "
                "networks usually predicts every one."
            )
        if outliers := [each.image for each in self.outliers]:
            lines.append(f"Outliers, unlike the other images ({len(outliers):,}): {some(outliers)}")
        elif all(each.strangeness is None for each in self.suspects):
            lines.append("This model cannot tell which images are outliers.")
        return "\n".join([*lines, *self.notes, *[f"Pictures: {self.page}"] * bool(self.page)])

    def write_table(self, file: TextIO) -> None:
        write_row(["image", "label", "suggested", "score"], file)
        for each in self.suspects:
            labels = as_text(each.label), as_text(each.suggested)
            write_row([as_path(each.image), *labels, f"{each.score:.4f}"], file)


def review(model: str | os.PathLike[str], data: Any = None, **options: Any) -> Review:
    """Rank a model's training images by how likely their label is wrong, and write a page of them.

    `data` and the options are as for `bitnas.search`. They are needed only if the data has moved,
    was given in memory, or was searched in another project.

        for suspect in bitnas.review("parts").suspects[:20]:
            print(suspect.image, suspect.label, suspect.suggested)
    """
    source = None if data is None else take_data(data, options)
    given = DataSettings.parse(**options).model_dump(exclude_unset=True)
    stored = load_with_provenance(os.fspath(model))
    held = out_of_fold_of(stored.title)
    assert stored.provenance, "Only a version has out-of-fold predictions."
    total = len(stored.provenance.trained_image_ids)
    reading = json.loads(held.reading or "{}")
    if source is None and not (reading or held.names):
        raise UserError(f"This project does not know the images of {stored.title}. {_GIVE_DATA}")
    recalled = reading.get("options", {})
    if min_recall := stored.classifier.card.min_recall:  # `threshold` may have set another.
        recalled["min_recall"] = min_recall
    if "labels" in given:  # Another table has other columns.
        recalled = {key: value for key, value in recalled.items() if not key.endswith("_column")}
    settings = SearchSettings.parse(**recalled | given)
    if source is not None:
        return _of_data(stored, held, source, settings)
    try:
        if not reading:
            raise UserError("The search recorded no folder to read them from.")
        return _of_data(stored, held, Path(reading["data"]), settings)
    except UserError as error:
        if given:
            raise
        rows = enumerate(zip(held.names, held.labels.tolist(), strict=True))
        images = [Labelled(name, held.classes[at], at, row) for row, (name, at) in rows]
        note = f"There is no page of pictures. {error}\n{_GIVE_DATA}"
        return Review(stored.title, rank(held, images, held.classes), total, notes=(note,))


def _of_data(stored: StoredModel, held: OutOfFold, data: Data, settings: SearchSettings) -> Review:
    """The labels are the data's present ones, so that those mended since drop down the list."""
    card, record = stored.classifier.card, stored.provenance
    assert record
    listing = relist(data, settings, card.preprocessing, state_folder())
    samples = _with_splits(listing, record)
    spelling = spellings(sample.label for sample in samples)
    classes = model_classes(list(spelling.values()), settings, card.classes)
    rows = {image_id: row for row, image_id in enumerate(held.image_ids)}
    images = [
        Labelled(sample.file.name, spelling[fold(sample.label)], given, row)
        for sample in samples
        if sample.split != "test"
        if (row := rows.get(listing.image_id(sample) or "")) is not None
        if (given := classes.of(sample.label)) is not None
    ]
    if not images:
        raise UserError(f"{data} holds none of the training images of {stored.title}.")
    kinds = defaultdict(list)
    for label in spelling.values():
        kinds[classes.of(label)].append(label)
    # Where a class merges several labels, the model cannot say which of them it is.
    names = [kinds[at][0] if len(kinds[at]) == 1 else name for at, name in enumerate(card.classes)]
    found = Review(stored.title, rank(held, images, names), len(record.trained_image_ids))

    name, version = stored.classifier.name or "model", stored.classifier.version or 0
    table = None
    if listing.takes_table:
        # Browsers rename a download whose name is taken, and the command would read the older one.
        file = f"{name}-{version}-reviewed.csv"
        table = LabelsFile(
            name=file,
            headings=headings(samples, Wanted.of(settings)),
            rows=[(s.file.name, spelling[fold(s.label)], s.group, str(s.split)) for s in samples],
            labels=list(spelling.values()),
            left_out=LEFT_OUT,
            command=_next_search(data, name, file, settings),
        )
    page = page_path(state_folder(), name, version)
    text = render_review(stored.title, found.suspects, found.outliers, listing.pixels, table)
    write_whole(page, text.encode(errors="replace"))
    return replace(found, page=page)


def _with_splits(listing: Listing, record: Provenance) -> list[Sample]:
    """A test split that bitnas held out is spelled out, so that it lasts under any name."""
    tested = set(record.test_image_ids)
    has_own = any(sample.split == "test" for sample in listing.samples)
    return [
        replace(sample, split="test")
        if not has_own and listing.image_id(sample) in tested
        else replace(sample, split=sample.split or "train")
        for sample in listing.samples
    ]


def _next_search(data: Data, name: str, file: str, settings: SearchSettings) -> str:
    replaced = {"name", "labels", "image_column", "label_column", "split_column"}
    replaced |= set() if settings.group_column == NO_COLUMN else {"group_column"}
    options = settings.arguments(without=replaced)
    return shlex.join(["bitnas", "search", str(data), "--labels", file, "--name", name, *options])
