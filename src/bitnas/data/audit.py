"""The account of how a user's files became a dataset."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from bitnas.data.labels.source import TableUse
from bitnas.data.sources.samples import some
from bitnas.data.splits.splitting import Leak

TestSplit = Literal["own", "held out", "none", "all"]

_NAMED = 10


class ClassCount(BaseModel):
    images: int
    distinct: int  # counting identical pictures once


class Audit(BaseModel):
    labelled_by: str
    tables: list[TableUse]
    class_names: tuple[str, ...]  # the model's, in the order of its outputs
    positive: str | None  # None with more than two classes
    negative: str | None
    positive_reason: str
    classes: dict[str, ClassCount]  # as found, before any leak is dropped
    splits: dict[str, dict[str, int]]  # images of each of `class_names`
    test_split: TestSplit
    height: int
    width: int
    channels: int
    value_range: tuple[float, float] | None
    float_range: tuple[float, float] | None
    groups: int
    largest_group: int
    ungrouped: list[str]  # images in none of the user's groups, if there are any
    shared_patient: bool
    duplicates: list[list[str]]  # sets of identical pictures
    near_duplicates: list[list[str]]  # sets that hold an altered copy
    look_alikes: int
    conflicts: list[list[str]]  # sets of copies with different labels
    leaks: list[Leak]
    unlisted: list[str]
    unused_labels: dict[str, int]  # images by label, where it is in none of `class_names`
    other_files: list[str]
    left_out: dict[str, list[str]]  # images, or a table's rows, by the reason
    remarks: list[str]
    unreadable: dict[str, str]

    def lines(self, *, with_names: bool) -> list[str]:
        """Plain sentences. Without names, they hold no file or group name."""
        lines = list(self._overview())
        lines[1:1] = [_columns(table, with_names) for table in self.tables] + self.remarks
        for sentence, names in self._findings():
            lines.append(sentence)
            if with_names:
                lines += [f"  {name}" for name in names[:_NAMED]]
                lines += [f"  and {len(names) - _NAMED:,} more"] * (len(names) > _NAMED)
        return lines

    def _overview(self) -> Iterator[str]:
        found = [
            f"{name} {count.images:,}"
            + (f" ({count.distinct:,} distinct)" if count.distinct < count.images else "")
            for name, count in self.classes.items()
        ]
        total = sum(count.images for count in self.classes.values())
        yield f"Found {_count(total, 'image')}, labelled by {self.labelled_by}: {some(found, 20)}."
        if self.positive is None:
            yield f"The model will tell {len(self.class_names):,} classes apart."
        else:
            yield f"The positive class is {self.positive} ({self.positive_reason})."
        origin = {"own": " (the data's own)", "held out": " (held out)"}.get(self.test_split, "")
        for split, counts in self.splits.items():
            title = split.capitalize() + (origin if split == "test" else "")
            each = some([f"{name} {count:,}" for name, count in counts.items()], 20)
            yield f"{title}: {_count(sum(counts.values()), 'image')} ({each})."
        if self.test_split == "none":
            yield "There is no test split, so there will be no test score."
        kind = "grey" if self.channels == 1 else "colour"
        yield f"Images are stored {self.width} wide and {self.height} high, in {kind}."
        for values, ends in (("Deep integer", self.value_range), ("Float", self.float_range)):
            if ends:
                yield f"{values} images that state no range run from {ends[0]:g} to {ends[1]:g}."

    def _findings(self) -> Iterator[tuple[str, list[str]]]:
        if self.groups:
            largest = _count(self.largest_group, "image")
            yield f"Kept whole: {_count(self.groups, 'group')}, the largest of {largest}.", []
        if self.shared_patient:
            yield "All images have one DICOM patient ID, so it is not used as a group.", []
        for sets, sentence in (
            (self.duplicates, "Identical images, each set kept on one side"),
            (
                self.near_duplicates,
                "Altered copies, frames or overlapping windows, each set kept on one side",
            ),
            (self.conflicts, "Copies with different labels, which you should check"),
        ):
            if sets:
                yield f"{sentence}: {_count(len(sets), 'set')}.", [some(s, 4) for s in sets]
        looked_for = "identical, re-saved, resized, mirrored, turned, cropped, shifted or re-lit"
        if self.duplicates or self.near_duplicates:
            yield f"Looked for copies that are {looked_for}.", []
        else:
            yield f"No duplicates were found. Looked for copies that are {looked_for}.", []
        if self.look_alikes:
            yield (
                f"Alike as if from one fixed camera, and so split one by one: "
                f"{_count(self.look_alikes, 'image')}. If some show one subject, give groups.",
                [],
            )
        if self.leaks:
            yield (
                f"Dropped as leaks, because a copy or a member of the same group is in another "
                f"split: {_count(len(self.leaks), 'image')}.",
                [
                    f"{x.name} ({x.split}), tied to {x.linked_to} ({x.linked_split})"
                    for x in self.leaks
                ],
            )
        for names, noun, sentence in (
            (self.ungrouped, "image", "In no group, so each is split on its own"),
            (self.unlisted, "image", "Not in the labels file, so not used"),
            (self.other_files, "file", "Not images, so not used"),
        ):
            if names:
                yield f"{sentence}: {_count(len(names), noun)}.", names
        if self.unused_labels:
            each = some([f"{name} {count:,}" for name, count in self.unused_labels.items()])
            yield f"Of other classes, so not used: {each}.", []
        for reason, names in self.left_out.items():
            yield f"{reason}, so not used: {len(names):,}.", names
        if self.unreadable:
            files = [f"{name} {reason}" for name, reason in self.unreadable.items()]
            yield f"Unusable: {_count(len(files), 'file')}.", files


def _columns(table: TableUse, with_name: bool) -> str:
    used = "; ".join(
        f"{role} from {some(list(map(repr, own)))}" for role, own in table.used.items()
    )
    left = f" Not used: {some(list(map(repr, table.left)), 30)}." if table.left else ""
    return f"Columns of {table.name if with_name else 'the table'}: {used}.{left}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
