"""A table's rows as samples, with an account of what was used and what was left."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from bitnas.data.labels.classes import Wanted
from bitnas.data.labels.columns import Roles, choose_roles, flagged_split
from bitnas.data.labels.finder import Finder, has_image_suffix
from bitnas.data.labels.findings import (
    YES_OR_NO,
    Findings,
    findings_in,
    indicated,
    is_indicator,
    one_label,
)
from bitnas.data.labels.headings import suggests
from bitnas.data.labels.layout import Column, NoLabelsError, Table, read_table
from bitnas.data.labels.source import Source, TableUse
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.records import NO_FINDING
from bitnas.data.sources.samples import Sample, Split, bullets, fold, some, split_named
from bitnas.data.sources.sheets import Sheet
from bitnas.errors import UserError
from bitnas.settings import DataSettings

_PROBLEMS_SHOWN = 50
_SPLITS = "use train, val or test"
_SUM = re.compile(r"(?i)(grand |sub.?)?(total|sum|count|mean|average)s?\b")


@dataclass(frozen=True)
class TableReader:
    finder: Finder
    masks: set[str]
    excluded: set[str]
    settings: DataSettings
    wanted: Wanted | None  # None to read only groups and splits

    def read(
        self, title: str, readings: Iterable[list[Sheet]], folder: str, split: Split | None
    ) -> list[tuple[Split | None, Source]]:
        """Each sheet that lists images, with the split that it is named for.

        A name that fits several images means the one in the table's `folder`, or of its `split`.
        """

        @cache
        def find(cell: str) -> list[ImageFile]:
            near = self.finder.find(f"{folder}/{cell}") if folder else []
            if len(near) == 1 and near[0].name.startswith(f"{folder}/"):
                return near
            found = self.finder.find(cell)
            for fits in (
                lambda name: name not in self.masks and name not in self.excluded,
                lambda name: name.startswith(f"{folder}/"),
                lambda name: split and split in map(split_named, name.split("/")[:-1]),
            ):
                if len(found) > 1:
                    found = [image for image in found if fits(image.name)] or found
            if len(found) == 2 and len({(fold(image.name), image.size) for image in found}) == 1:
                return found[:1]  # Some archives hold each folder again in other case.
            return found

        refusal = NoLabelsError(
            f"{title} needs a column that names the images, such as {self.finder.example}, and a "
            "column of labels."
        )
        for sheets in readings:
            sources = []
            for sheet in sheets:
                name = f"{title}, sheet {sheet.name}" if len(sheets) > 1 else title
                try:
                    if table := read_table(
                        name, sheet, find, self.settings.image_column, self.masks
                    ):
                        sources.append((split_named(sheet.name) or split, self._source(table)))
                except NoLabelsError as error:
                    refusal = error
            if sources:
                return sources
        raise refusal

    def _source(self, table: Table) -> Source:
        roles = choose_roles(table, self.settings, self.wanted)
        source = Source([], "the labels file", tables=[_use(table, roles)])
        findings = self._findings(table, roles)
        splits, groups = _splits(table, roles.splits), _groups(table, roles.groups)
        known = {f for f, match in zip(findings, table.matches, strict=True) if match and f}
        shapes = {_shape(c) for c, m in zip(table.image.cells, table.matches, strict=True) if m}
        merges = self._lists_findings(table, roles, known)
        listed: dict[str, tuple[Sample, Findings]] = {}
        problems = []
        rows = table.places, table.image.cells, table.matches, findings, splits, groups
        for place, cell, matches, found, split, group in zip(*rows, strict=True):
            problem = ""
            if not matches:
                has_label = found in known and _is_finding(found, roles) and not _SUM.match(cell)
                is_image = has_image_suffix(cell) or _shape(cell) in shapes or has_label
                if not is_image or cell.startswith("#"):
                    source.leave("Rows about no image", f"{place}: {cell}")
                elif self.settings.skip_unreadable and cell:
                    source.leave("Listed but missing", cell)
                else:
                    problem = "is not in the data" if cell else "names no image"
            elif len(matches) > 1:
                problem = f"could be {matches[0].name} or {matches[1].name}; give its whole path"
            elif matches[0].name in self.excluded:
                continue
            elif found is None:
                source.leave("Marked as uncertain (-1)", matches[0].name)
            elif not found and self.settings.skip_unreadable:
                source.leave("Listed without a label", matches[0].name)
            elif not found:
                problem = "has no label"
            elif split and not split_named(split):
                problem = f"has the split '{split}'; {_SPLITS}"
            else:
                sample = Sample(matches[0], "", split_named(split), group)
                first, before = listed.setdefault(matches[0].name, (sample, found))
                differs = not merges and set(map(fold, before)) != set(map(fold, found))
                if differs or (first.split, fold(first.group)) != (sample.split, fold(group)):
                    problem = "is listed earlier with another label, group or split"
                listed[matches[0].name] = first, tuple(dict.fromkeys(before + found))
            if problem:
                problems.append(f"{place}: {cell or 'the row'} {problem}")
        if self.wanted is None:  # Such a table may well list more images than the data has.
            problems = [problem for problem in problems if problem.endswith(_SPLITS)]
            source.left_out = {}
        if problems:
            absent = any(problem.endswith(("not in the data", "no label")) for problem in problems)
            hint = ", or pass over absent images and labels with --skip-unreadable" * absent
            hint += ", or ignore the splits with --split-column none" * problems[0].endswith(
                _SPLITS
            )
            raise UserError(
                f"{table.title} has rows to mend or remove ({len(problems):,} in all){hint}:"
                + bullets(problems[:_PROBLEMS_SHOWN])
            )
        source.samples = with_one_label(table.title, list(listed.values()), self.wanted or Wanted())
        return source

    def _findings(self, table: Table, roles: Roles) -> list[Findings | None]:
        if self.wanted is None:
            return [(NO_FINDING,)] * len(table.places)
        first = roles.labels[0]
        if len(roles.labels) > 1 and not all(map(is_indicator, roles.labels)):
            raise UserError("Several columns in --label-column must each hold only 0 and 1.")
        if len(roles.labels) > 1 or (is_indicator(first) and self.wanted.is_among([first.heading])):
            return indicated(roles.labels, self.wanted)
        is_one_of_many = first in (many := list(filter(is_indicator, table.others))) and many[2:]
        is_ticked = "" in first.values and first.distinct in ({"x"}, {"1"})
        has_gaps = is_ticked or (is_one_of_many and len(set(first.values)) > 2)
        if has_gaps and not suggests(first.heading, "label"):
            marks = indicated([first], Wanted())  # Its blanks and -1 mean what they do in all.
            return [found and ("0" if found == (NO_FINDING,) else "1",) for found in marks]
        labels: list[Findings | None] = list(findings_in(first, self.wanted))
        for at, cells in enumerate(zip(*(box.cells for box in roles.boxes), strict=True)):
            if not labels[at] and not any(re.search("[1-9]", c) for c in set(cells) - {"-1"}):
                labels[at] = (NO_FINDING,)
        return labels

    def _lists_findings(self, table: Table, roles: Roles, labels: set[Findings]) -> bool:
        """Whether an image's rows are its findings, and not opinions that contradict each other."""
        if roles.boxes:
            return True
        if len(labels) <= 2 or any(suggests(column.heading, "rater") for column in table.others):
            return False
        names = [matches[0].name for matches in table.matches if matches]
        rows = Counter(names)
        for column in table.others:  # A 0 in `present` would deny the row's finding.
            if is_indicator(column) and len(set(zip(names, column.values, strict=True))) > len(
                rows
            ):
                return False
        return sum(count > 1 for count in rows.values()) > max(2, len(rows) / 20)


def with_one_label(
    title: str, listed: list[tuple[Sample, Findings]], wanted: Wanted
) -> list[Sample]:
    samples = []
    for sample, findings in listed:
        if (label := one_label(findings, wanted)) is None:
            names = sorted({name for _, found in listed for name in found})
            raise UserError(
                f"{title} gives images several labels, such as {some(findings)} for "
                f"{sample.file.name}, and a model gives one. Name what to detect with --positive, "
                f"the good class with --negative, or one column with --label-column. "
                f"The labels are: {some(names, 30)}."
            )
        samples.append(Sample(sample.file, label, sample.split, sample.group))
    return samples


def _splits(table: Table, columns: list[Column]) -> list[str]:
    flags = {split: column for column in columns if (split := flagged_split(column))}
    if columns and not flags:
        return ["" if fold(cell) == "unassigned" else cell for cell in columns[0].cells]
    unflagged = "" if not flags else "train" if "train" not in flags else "test"
    splits = ["validation" if {"train", "test"} == flags.keys() else unflagged] * len(table.places)
    for split, column in sorted(flags.items(), reverse=True):  # so that test has the last word
        marks = (YES_OR_NO.get(fold(cell), False) for cell in column.cells)
        splits = [split if mark else old for mark, old in zip(marks, splits, strict=True)]
    return splits


def _groups(table: Table, columns: list[Column]) -> list[str]:
    """Rows that any of the columns ties get one name, from the first column if it has one."""
    if len(columns) < 2:
        return columns[0].cells if columns else [""] * len(table.places)
    from scipy.cluster.hierarchy import DisjointSet

    rows = [
        [
            (at, cell if at == 0 else f"{columns[at].heading} {cell}")
            for at, cell in enumerate(cells)
            if cell
        ]
        for cells in zip(*(column.cells for column in columns), strict=True)
    ]
    tied = DisjointSet(key for keys in rows for key in keys)
    for keys in rows:
        for key in keys[1:]:
            tied.merge(keys[0], key)
    names = {key: first for keys in tied.subsets() for first in [min(keys)[1]] for key in keys}
    return [names[keys[0]] if keys else "" for keys in rows]


def _use(table: Table, roles: Roles) -> TableUse:
    used = {
        "image": [table.image],
        "label": roles.labels,
        "group": roles.groups,
        "split": roles.splits,
    }
    return TableUse(
        name=table.title,
        used={role: [column.heading for column in own] for role, own in used.items() if own},
        left=[c.heading for c in table.others if not any(c in own for own in used.values())],
    )


def _is_finding(found: Findings | None, roles: Roles) -> bool:
    """Any row at all can be read as one that marks no column, or has no box."""
    headings = {column.heading for column in roles.labels}
    return (
        bool(found)
        and found != (NO_FINDING,)
        and (len(headings) == 1 or headings >= {*(found or ())})
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
