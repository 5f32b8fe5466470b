"""Which files are the data's tables, and their rows taken together."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from bitnas.data.labels.classes import Wanted
from bitnas.data.labels.columns import NO_COLUMN
from bitnas.data.labels.finder import Finder
from bitnas.data.labels.folders import split_folders, split_word
from bitnas.data.labels.headings import suggests
from bitnas.data.labels.layout import NoLabelsError, UndecidedError
from bitnas.data.labels.source import Source
from bitnas.data.labels.tables import TableReader, with_one_label
from bitnas.data.sources.annotations import findings_beside
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.records import NotATableError
from bitnas.data.sources.samples import Sample, Split, fold, split_named
from bitnas.data.sources.sheets import SUFFIXES, Sheet, readings
from bitnas.errors import UserError
from bitnas.images.picture import ImageError
from bitnas.settings import DataSettings

_NOT_LABELS = re.compile("submission|sample.?(sub|solution|output)|prediction|readme|licen[cs]e")
_LIKELY = re.compile("label|meta|annotation|truth")  # If such a file is damaged, that matters.
_MOST_TABLES = 50  # More are notes on single images.


class TableFiles:
    """The table of --labels; else those called `labels`; else any that lists the images."""

    def __init__(
        self,
        images: list[ImageFile],
        others: list[ImageFile],
        masks: set[str],
        excluded: set[str],
        settings: DataSettings,
    ) -> None:
        self._images, self._masks, self._excluded = images, masks, excluded
        self._settings, self._others = settings, others
        self._annotations: list[ImageFile] = []
        self._own: dict[str, ImageFile] = {}  # the data's file behind each title
        tables = [file for file in others if file.suffix in SUFFIXES]
        if settings.labels:
            self.files = [self._given(others)]
        else:
            self._own = {file.name: file for file in tables}
            stems = {_stem(image) for image in images} if tables else set()
            tables = [
                f for f in tables if _stem(f) not in stems and not _NOT_LABELS.search(_stem(f))
            ]
            self.files = tables if len(tables) <= _MOST_TABLES else []
        named = [
            f
            for f in self.files
            if _stem(f) == "labels" and f.suffix not in (".txt", ".json", ".xml")
        ]
        self._beside = self.files
        self.files = named or self.files
        self.are_labels = bool(settings.labels or named)

    def used_by(self, source: Source) -> list[ImageFile]:
        titles = {table.name.partition(", sheet ")[0] for table in source.tables}
        return [file for title, file in self._own.items() if title in titles] + self._annotations

    def labelled(self, wanted: Wanted) -> Source:
        source = _joined(self._read(self.files, wanted, self._settings))
        if not self._settings.labels:
            self._complete(source)
        return _with_folder_splits(source)

    def from_annotations(self, images: list[ImageFile], wanted: Wanted) -> Source | None:
        """By the file of boxes that each image has."""
        try:
            found = findings_beside(images, self._others)
        except ImageError as error:
            raise UserError(f"An image's annotation file {error}.") from None
        if not found:
            return None
        rows = [(Sample(i, ""), tuple(found[i.name][1])) for i in images if i.name in found]
        source = Source(with_one_label("The annotation", rows, wanted), "their annotation files")
        self._annotations = [file for file, _ in found.values()]
        return _with_folder_splits(source)

    def _complete(self, source: Source) -> None:
        """Groups and splits that the table of labels lacks may be in a table beside it."""
        used, names = self.used_by(source), {sample.file.name for sample in source.samples}
        has = {
            f"{role}_column": NO_COLUMN
            for role in ("group", "split")
            if any(getattr(s, role) for s in source.samples)
        }
        for file in self._beside:
            with suppress(UserError):  # It is then reported as not used.
                if file not in used and len(has) < 2:
                    other = _joined(self._read([file], None, self._settings.model_copy(update=has)))
                    if any(s.file.name in names and (s.split or s.group) for s in other.samples):
                        _add(other, source)

    def from_sheet(self, title: str, sheet: Sheet, wanted: Wanted) -> Source:
        source = _joined(self._reader(wanted, self._settings).read(title, [[sheet]], "", None))
        return replace(_with_folder_splits(source), labelled_by="the table")

    def describe(self, source: Source) -> bool:
        """Add the tables' groups and splits to images that are labelled by their paths."""
        settings = self._settings
        try:
            described = _joined(self._read(self.files, None, settings))
        except (NoLabelsError, UndecidedError):
            if {settings.group_column, settings.split_column} - {None, NO_COLUMN}:
                raise
            return False
        _add(described, source)
        return any(row.split or row.group for row in described.samples)

    def _read(
        self, files: list[ImageFile], wanted: Wanted | None, settings: DataSettings
    ) -> list[tuple[Split | None, Source]]:
        settings = settings if wanted else settings.model_copy(update={"label_column": None})
        found: list[tuple[Split | None, Source]] = []
        refusal = NoLabelsError("The data holds no table with such a column. Give --labels.")
        doubts: dict[Split | None, UserError] = {}
        for file in sorted(files, key=lambda file: _split_of(file) == "test"):
            own = settings
            if found and wanted and _split_of(file) == "test":
                # A competition's test table has no labels, and its other columns must not stand in.
                headings = found[0][1].tables[0].used["label"]
                if not (settings.label_column or suggests(headings[0], "label")):
                    own = settings.model_copy(update={"label_column": ",".join(headings)})
            try:
                content = readings(file.name, file.read())
                folder = "" if settings.labels else file.name.rpartition("/")[0]
                read = self._reader(wanted, own).read(file.name, content, folder, _split_of(file))
            except (ImageError, NotATableError) as error:
                if not (self.are_labels or _LIKELY.search(_stem(file)) or _split_of(file)):
                    continue
                is_named = isinstance(error, NotATableError)
                raise UserError(str(error) if is_named else f"{file.name} {error}.") from None
            except NoLabelsError as error:
                refusal = error
                continue
            except UndecidedError as error:
                if self.are_labels or not wanted:
                    raise
                doubts.setdefault(_split_of(file), error)
                continue
            found += read
        if wanted and not self.are_labels:  # One value throughout is a form to fill in.
            labels = [{sample.label for sample in source.samples} for _, source in found]
            if any(len(own) > 1 for own in labels):
                found = [
                    item for item, own in zip(found, labels, strict=True) if len(own) > 1 or item[0]
                ]
            elif len(set().union(*labels)) < 2 and not wanted.known:
                found = []
        sure = _surest(found, wanted) if wanted else []
        for split, doubt in doubts.items():
            if not sure or (split and split not in (own for own, _ in sure)):
                raise doubt
        if not found:
            raise refusal
        return sure or found

    def _reader(self, wanted: Wanted | None, settings: DataSettings) -> TableReader:
        return TableReader(self._finder, self._masks, self._excluded, settings, wanted)

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._images)

    def _given(self, others: list[ImageFile]) -> ImageFile:
        path = self._settings.labels
        assert path is not None
        inside = [file for file in others if f"/{file.name}".endswith(f"/{path.as_posix()}")]
        if len(inside) == 1 and not path.exists():
            self._own = {inside[0].name: inside[0]}
            return inside[0]
        try:
            content = path.read_bytes()
        except OSError as error:
            raise UserError(f"--labels {path} cannot be read: {error.strerror}.") from None
        self._own = {str(path): f for f in others if PurePosixPath(f.name).name == path.name}
        return ImageFile(str(path), lambda: io.BytesIO(content))


def _surest(
    parts: list[tuple[Split | None, Source]], wanted: Wanted
) -> list[tuple[Split | None, Source]]:
    """The tables with a heading such as `label`, else those like one that has a wanted class."""
    fitting = [
        source.tables[0].used["label"]
        for _, source in parts
        if wanted.is_among({sample.label for sample in source.samples})
    ]
    named = [part for part in parts if has_named_label(part[1])]
    return named or [part for part in parts if part[1].tables[0].used["label"] in fitting]


def _joined(parts: list[tuple[Split | None, Source]]) -> Source:
    """Of several tables, each may be named for its split."""
    whole = Source([], "the labels file")
    samples: dict[tuple[str, Split | None], Sample] = {}
    is_split = len({split for split, _ in parts}) > 1
    listed = {split: {sample.file.name for sample in part.samples} for split, part in parts}
    if all(names == listed.get(None) for names in listed.values()):
        is_split = False  # One that lists every image, such as `eval_partition`, is no split.
    by_split = [part for part in parts if part[0]]
    if is_split and len({split for split, _ in by_split}) > 1:
        parts = by_split  # A table of everything beside them would list each image twice.
    for split, part in parts:
        whole.tables += part.tables
        for reason, names in part.left_out.items():
            whole.leave(reason, *names)
        for row in part.samples:
            sample = replace(row, split=row.split or split) if is_split else row
            if samples.setdefault((row.file.name, sample.split), sample) != sample:
                raise UndecidedError(
                    f"{part.tables[0].name} and another table differ on {row.file.name}. "
                    "Give the right one with --labels."
                )
    placed = {name for name, split in samples if split}
    whole.samples = [s for (name, split), s in samples.items() if split or name not in placed]
    return whole


def _add(described: Source, source: Source) -> None:
    """Give the labelled images the groups and splits that other tables have for them."""
    rows = {sample.file.name: sample for sample in described.samples}
    source.tables += described.tables
    source.samples = [
        replace(own, split=row.split or own.split, group=row.group or own.group)
        for own in source.samples
        for row in [rows.get(own.file.name, own)]
    ]


def _with_folder_splits(source: Source) -> Source:
    """A table's own splits outrank the names of folders."""
    if source.samples and not any(sample.split for sample in source.samples):
        splits, _ = split_folders([sample.file for sample in source.samples])
        source.samples = [
            Sample(s.file, s.label, split, s.group)
            for s, split in zip(source.samples, splits, strict=True)
        ]
    return source


def has_named_label(source: Source) -> bool:
    return any(suggests(name, "label") for name in source.tables[0].used.get("label", []))


def _split_of(table: ImageFile) -> Split | None:
    """The split that a table such as train.csv, test_labels.csv or train/metadata.csv is for."""
    path = PurePosixPath(table.name)
    in_name = split_word(path.stem)
    if in_name and not split_word(in_name[1]):
        return in_name[0]
    return split_named(path.parent.name)


def _stem(file: ImageFile) -> str:
    return fold(file.stem)
