"""Finds the labelled images in whatever the user pointed at."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from fnmatch import translate
from pathlib import Path

from bitnas.data.labels.classes import Wanted, evident_positive, is_unlabelled
from bitnas.data.labels.columns import NO_COLUMN
from bitnas.data.labels.folders import from_folders, from_names, from_one_folder, group_by_folder
from bitnas.data.labels.layout import NoLabelsError, UndecidedError
from bitnas.data.labels.masks import find_masks
from bitnas.data.labels.source import Source
from bitnas.data.labels.table_files import TableFiles, has_named_label
from bitnas.data.sources.arrays import samples_from_npz
from bitnas.data.sources.files import ImageFile, list_files
from bitnas.data.sources.memory import Data, InMemory
from bitnas.data.sources.samples import fold, some
from bitnas.errors import UserError
from bitnas.settings import DataSettings


def read_source(data: Data, settings: DataSettings, classes: tuple[str, ...] = ()) -> Source:
    """`classes` are those of the model that the data is read for, if any."""
    wanted = Wanted.of(settings, classes)
    files = data.files if isinstance(data, InMemory) else list_files(data)
    excludes = _excluder(settings.excludes, str(data))
    images: list[ImageFile] = []
    others: list[ImageFile] = []
    for file in files:
        is_given = isinstance(data, InMemory) and not data.folder
        (images if is_given or file.is_image() else others).append(file)
    excluded = {file.name for file in files if excludes and excludes.match(fold(file.name))}
    others = [file for file in others if file.name not in excluded]
    archives = [file for file in others if file.suffix == ".npz"]
    masks: set[str] = set()
    if isinstance(data, InMemory) and data.samples:
        source = Source(data.samples, "the values given")
    elif images:
        kept = [image for image in images if image.name not in excluded]
        if not kept:
            raise UserError(f"--exclude {some(settings.excludes)} leaves no image of {data}.")
        masks = find_masks(kept, wanted)
        tables = TableFiles(images, others, masks, excluded, settings)
        if isinstance(data, InMemory) and data.sheet:
            source = tables.from_sheet(str(data), data.sheet, wanted)
        else:
            photos = [image for image in kept if image.name not in masks]
            source = _labelled(data, photos, tables, settings, wanted)
        used = {file.name for file in tables.used_by(source)}
        others = [file for file in others if file.name not in used]
        if settings.group_column is None and not settings.group_pattern:
            group_by_folder(source)
        _leave_unlabelled(source, wanted)
        _check_trainable(source, settings, wanted)
    elif len(archives) == 1:
        if settings.labels:
            raise UserError(f"{archives[0].name} holds its own labels. Leave out --labels.")
        source = Source(samples_from_npz(archives[0]), "the .npz")
        others.remove(archives[0])
    else:
        held = f", only {some([file.name for file in others])}" if others else ""
        raise UserError(f"{data} holds no images{held}. Give a folder, a zip or one .npz.")

    if excludes:
        labels = {
            label for label in {s.label for s in source.samples} if excludes.match(fold(label))
        }
        excluded |= {sample.file.name for sample in source.samples if sample.label in labels}
        source.samples = [sample for sample in source.samples if sample.file.name not in excluded]
        source.remarks += ["--exclude matches no file and no class."] * (not excluded)
    if not source.samples:
        raise UserError(f"No labelled image of {data} is left. Check --exclude and the labels.")
    source.samples.sort(key=lambda sample: sample.file.name)
    listed = {sample.file.name for sample in source.samples}
    source.leave("Segmentation masks", *sorted(masks - listed - excluded))
    source.leave("Matched by --exclude", *sorted(excluded))
    explained = listed.union(*source.left_out.values())
    source.unlisted = [image.name for image in images if image.name not in explained]
    source.other_files = [file.name for file in others]
    return source


def _labelled(
    data: Data, images: list[ImageFile], tables: TableFiles, settings: DataSettings, wanted: Wanted
) -> Source:
    """The surest labels come first: those the user points at, then those that fit what is asked."""
    level = settings.label_column or ""
    at_level = re.fullmatch(r"folder ?(\d+)", level)
    if tables.are_labels and not at_level:
        try:
            return tables.labelled(wanted)
        except NoLabelsError:  # It may still group or split images that their folders label.
            by_folder = None if level else from_folders(images, wanted)
            if by_folder and tables.describe(by_folder):
                return by_folder
            raise
    if at_level:
        by_folder = from_folders(images, wanted, int(at_level[1]))
        if not by_folder:
            raise UserError(f"{data} has no two classes at --label-column {level}.")
        tables.describe(by_folder)
        return by_folder
    if level:
        return tables.labelled(wanted)

    source = _guessed(images, tables, wanted, Path(str(data)).resolve().stem)
    if not source:
        held = f" It holds {some([file.name for file in tables.files])}." if tables.files else ""
        with suppress(UserError):
            if top := from_folders(images, wanted, 1):
                names = some(sorted({sample.label for sample in top.samples}), 3)
                held += f" If {names} are the classes, give --label-column folder1."
        raise UserError(
            f"{data} has only one class, or no labels, for images such as {images[0].name}. Put "
            f"each class in its own folder, or give --labels with a table of image and label.{held}"
        )
    if not source.tables:
        tables.describe(source)
    return source


def _guessed(
    images: list[ImageFile], tables: TableFiles, wanted: Wanted, root: str
) -> Source | None:
    """Folders, then the data's tables, then names and annotations: the first that fits."""

    def fits(source: Source | None) -> bool:
        return source is not None and wanted.fits({sample.label for sample in source.samples})

    by_folder = by_table = doubt = None
    try:
        by_folder = from_folders(images, wanted)
    except UserError as error:
        doubt = error
    if fits(by_folder):
        return by_folder
    with suppress(NoLabelsError, *[UndecidedError] * bool(by_folder)):
        by_table = tables.labelled(wanted)
    if by_table:
        # A column of yes and no may be about anything, and a short table about part of the data.
        is_sure = has_named_label(by_table) and 2 * len(by_table.samples) > len(images)
        if not by_folder or (
            (fits(by_table) if wanted.names else is_sure) and not _rivals(by_table, by_folder)
        ):
            return by_table
    if doubt:
        raise doubt
    if not wanted.names and by_folder:
        return by_folder
    otherwise = from_one_folder(images, wanted, root) or by_folder
    with suppress(UserError):
        if fits(by_name := from_names(images, wanted)):
            return by_name
    if not fits(otherwise) and (by_annotation := tables.from_annotations(images, wanted)):
        labels = {sample.label for sample in by_annotation.samples}
        if len(labels) > 1 or wanted.is_among(labels):
            return by_annotation
    return otherwise or from_names(images, wanted)


def _rivals(by_table: Source, by_folder: Source) -> bool:
    """Whether the table moves images between the folders' classes, as saved predictions do."""
    folders = {sample.file.name: fold(sample.label) for sample in by_folder.samples}
    listed = {sample.file.name: fold(sample.label) for sample in by_table.samples}
    return set(listed.values()) <= set(folders.values()) and any(
        folders.get(name, label) != label for name, label in listed.items()
    )


def _check_trainable(source: Source, settings: DataSettings, wanted: Wanted) -> None:
    """Sets for finding anomalies keep all their defects in the test split."""
    trained = {sample.label for sample in source.samples if sample.split != "test"}
    if len(trained) != 1 or all(sample.label in trained for sample in source.samples):
        return
    if settings.split_column == NO_COLUMN:
        source.samples = [replace(sample, split=None) for sample in source.samples]
    elif not wanted.known:
        raise UserError(
            f"The train split has only one class, {trained.pop()}, and a classifier learns from "
            "two or more. Give --split-column none to pool the splits and hold out a new test."
        )


def _leave_unlabelled(source: Source, wanted: Wanted) -> None:
    labels = {sample.label for sample in source.samples}
    classes = {
        fold(label) for label in labels if not is_unlabelled(label) and fold(label) != "unknown"
    }
    # "unknown" may well be a class. It must never pass for a negative, or hide an evident pair.
    merges = bool(wanted.positives or wanted.negatives or evident_positive(classes))
    vague = {
        label
        for label in labels
        if (is_unlabelled(label) or (fold(label) == "unknown" and merges)) and not wanted.has(label)
    }
    if len(classes) == 1 and not wanted.known:
        # "no_label" is the opposite of "label", but not of "defect".
        if odd := [
            name for name in vague if is_unlabelled(name) and min(classes) not in fold(name)
        ]:
            raise UserError(
                f"The data has only one class, {min(classes)}, beside the images of {odd[0]}. "
                f"If those are the other class, say so with --negative {shlex.quote(odd[0])}."
            )
    else:
        source.leave("Unlabelled", *(s.file.name for s in source.samples if s.label in vague))
        source.samples = [sample for sample in source.samples if sample.label not in vague]


def _excluder(globs: tuple[str, ...], root: str) -> re.Pattern[str] | None:
    """Matches a path if a glob matches any run of its parts."""
    patterns = []
    for glob in globs:
        inner = glob.replace("\\", "/").removeprefix(f"{root}/").removeprefix("./")
        inner = fold(inner).removeprefix("**/").strip("/")
        patterns += [translate(form.format(inner)) for form in ("{}", "{}/*", "*/{}", "*/{}/*")]
    return re.compile("|".join(patterns)) if patterns else None
