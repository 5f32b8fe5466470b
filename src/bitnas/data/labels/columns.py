"""Which columns give the split, the group and the label, judged by content and by heading."""

import re
from collections import Counter
from dataclasses import dataclass

from bitnas.data.labels.classes import Wanted, are_few
from bitnas.data.labels.findings import YES_OR_NO, findings_in, is_indicator
from bitnas.data.labels.headings import (
    FEWEST_GROUPS,
    UNRECOGNISED,
    is_identifier,
    plain,
    rank,
    suggests,
)
from bitnas.data.labels.layout import Column, NoLabelsError, Table, undecided
from bitnas.data.sources.samples import Split, bullets, fold, split_named
from bitnas.errors import UserError
from bitnas.settings import DataSettings

NO_COLUMN = "none"

_SIZES = "width", "height", "w", "h"
_CERTAIN_GROUPS = 3  # the ranks of heading that are groups whatever they hold


@dataclass(frozen=True)
class Roles:
    labels: list[Column]  # one, or one for each class
    groups: list[Column]
    splits: list[Column]  # one, or a flag for each split
    boxes: list[Column]  # where they are; a width may be the image's


def choose_roles(table: Table, settings: DataSettings, wanted: Wanted | None) -> Roles:
    """Without `wanted`, the labels come from elsewhere."""
    labels = _given(table, settings.label_column, "--label-column")
    groups = _given(table, settings.group_column, "--group-column")
    splits = _given(table, settings.split_column, "--split-column")
    taken = (labels or []) + (groups or []) + (splits or [])
    free = [column for column in table.others if column not in taken]
    boxes = [column for column in free if suggests(column.heading, "box")]
    if {plain(column.heading) for column in boxes} <= {"y", *_SIZES}:
        boxes = [column for column in boxes if plain(column.heading) != "y"]
    # `left` and `top` can be classes.
    is_measured = not all(map(is_indicator, boxes))
    boxes = [c for c in boxes if not is_indicator(c) or (is_measured and plain(c.heading) in "xy")]
    free = [column for column in free if column not in boxes]
    unclaimed = [column for column in free if not suggests(column.heading, "label")]
    if splits is None:
        splits = _splits(table, unclaimed)
    if groups is None:
        groups = _groups(table, [column for column in unclaimed if column not in splits])
    if labels is None and wanted:
        free = [column for column in free if column not in groups + splits]
        # With nothing else to be the label, `is_valid` or `species_id` is what is asked.
        if not free and splits and flagged_split(splits[0]) and not settings.split_column:
            free, splits = splits, []
        elif (
            not free
            and groups
            and not suggests(groups[0].heading, "group")
            and not settings.group_column
        ):
            free, groups = groups, []
        labels = _labels(table, free, wanted)
    boxes = [c for c in boxes if plain(c.heading) not in _SIZES]
    return Roles(labels or [], groups, splits, boxes)


def flagged_split(column: Column) -> Split | None:
    """The split that a column such as `is_valid` marks."""
    name = re.sub("^(is|in|for|use)+|flag$", "", plain(column.heading))
    return split_named(name) if column.distinct <= YES_OR_NO.keys() else None


def _given(table: Table, heading: str | None, option: str) -> list[Column] | None:
    if heading is None:
        return None
    if heading in (column.heading for column in table.others):
        return [table.column(heading, option)]
    if heading == NO_COLUMN and option != "--label-column":
        return []
    return [table.column(part.strip(), option) for part in heading.split(",")]


def _splits(table: Table, columns: list[Column]) -> list[Column]:
    def names_splits(column: Column) -> bool:
        if rank(column.heading, "split") < UNRECOGNISED:
            return rank(column.heading, "split") == 0 or any(map(split_named, column.distinct))
        named = list(map(split_named, column.distinct)) if len(column.distinct) < 10 else []
        is_marked = "" in column.values and not suggests(column.heading, "bookkeeping")
        kinds = len(set(named) - {None}) + (is_marked and "train" not in named)
        return kinds > 1 and 2 * named.count(None) < len(named)

    def is_flag(column: Column) -> bool:
        """`valid` on most rows is a verdict on them."""
        split = flagged_split(column)
        marked = sum(YES_OR_NO.get(value, False) for value in column.values)
        most = len(column.values) / (2 if split_named(column.heading) else 1.5)
        return split == "train" or (split is not None and marked < most)

    if not (found := list(filter(names_splits, columns))):
        flags = list(filter(is_flag, columns))
        if not _has_label_heading(table) and any(
            is_indicator(c) and c not in flags for c in columns
        ):
            return [c for c in flags if not split_named(c.heading)]  # "train" may be a class.
        return flags
    best = min(rank(column.heading, "split") for column in found)
    found = [column for column in found if rank(column.heading, "split") == best]
    if len({tuple(map(split_named, column.values)) for column in found}) > 1:
        raise undecided(table.title, "the split", "--split-column", [c.sample() for c in found])
    return found[:1]


def _groups(table: Table, columns: list[Column]) -> list[Column]:
    """The surest first, then those that nest with it. One that crosses it would tie all rows."""

    def groups_images(column: Column) -> bool:
        if rank(column.heading, "group") < _CERTAIN_GROUPS:
            return not (is_indicator(column) and len(column.values) > 2 * FEWEST_GROUPS)
        if suggests(column.heading, "rater", "bookkeeping", "image"):
            return False
        sizes = Counter(filter(None, column.values))
        is_coded = is_identifier(column.heading) or any(re.search(r"\d", name) for name in sizes)
        if not (is_coded or _has_label_heading(table)) or len(sizes) == sizes.total():
            return False
        if suggests(column.heading, "group"):
            return len(sizes) >= FEWEST_GROUPS
        # Any other identifier, unless it only numbers another column's names.
        is_spare = not any(c is not column and _agree(column, c) for c in table.others)
        return is_identifier(column.heading) and len(sizes) >= 2 * FEWEST_GROUPS and is_spare

    def nests(column: Column, first: Column) -> bool:
        pairs = {pair for pair in zip(column.values, first.values, strict=True) if all(pair)}
        sides = (0,) if rank(first.heading, "group") < _CERTAIN_GROUPS else (0, 1)
        return any(len(pairs) <= 1.2 * len({pair[side] for pair in pairs}) for side in sides)

    found = sorted(
        filter(groups_images, columns), key=lambda c: (rank(c.heading, "group"), len(c.distinct))
    )
    return [column for column in found if nests(column, found[0])]


def _labels(table: Table, columns: list[Column], wanted: Wanted) -> list[Column]:
    def holds_wanted(column: Column) -> bool:
        return wanted.is_among(name for names in findings_in(column, wanted) for name in names)

    best = min((rank(column.heading, "label") for column in columns), default=UNRECOGNISED)
    indicators = list(filter(is_indicator, columns))
    if best < UNRECOGNISED:
        named = [column for column in columns if suggests(column.heading, "label")]
        named = [column for column in named if _could_be_classes(column, wanted)] or named
        best = min(rank(column.heading, "label") for column in named)
        found = [column for column in named if rank(column.heading, "label") == best]
    else:
        found = [
            column
            for column in columns
            if not suggests(column.heading, "rater", "bookkeeping", "image")
            and (_could_be_classes(column, wanted) or holds_wanted(column))
        ]
        found = found or (columns if len(columns) == 1 else [])
    if fitting := list(filter(holds_wanted, found)):
        found = fitting
    elif wanted.is_among(column.heading for column in indicators):
        return indicators
    if best == UNRECOGNISED and indicators:
        _check_marks(table, found)
    are_classes = best == UNRECOGNISED and len(indicators) > 1 and set(found) <= set(indicators)
    if are_classes and not fitting:
        return indicators
    if not found:
        raise NoLabelsError(
            f"{table.title} needs a column of labels, with a few different values. Add one, or "
            "name it with --label-column. It has:" + bullets([c.sample() for c in table.others])
        )
    if not all(_agree(found[0], other) for other in found[1:]):
        samples = [column.sample() for column in found]
        if len(indicators) > 1:
            samples.append(",".join(c.heading for c in indicators) + ": a column for each class")
        raise undecided(table.title, "the label", "--label-column", samples)
    if len(found[0].distinct) > 2:  # Names say more than their numbers.
        found.sort(key=lambda column: all(map(str.isdigit, column.distinct)))
    return found[:1]


def _check_marks(table: Table, columns: list[Column]) -> None:
    """One slip in a column for a class would otherwise make it seem a column of labels."""
    for column in columns:
        slips = [cell for cell in column.values if cell not in {*YES_OR_NO, "", "-1"}]
        if len(slips) == 1 and sum(map(bool, column.values)) >= 10:
            at = list(map(fold, column.cells)).index(slips[0])
            raise UserError(
                f"{table.title}, {table.places[at]}: the column {column.heading} holds "
                f"'{column.cells[at]}' among its 0s and 1s. Mend it, or give --label-column."
            )


def _could_be_classes(column: Column, wanted: Wanted) -> bool:
    names = {fold(name) for names in findings_in(column, wanted) for name in names}
    is_measured = sum(bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in names) > 5
    rows = len(column.values)
    return 1 < len(names) < rows and are_few(len(names), rows) and not is_measured


def _has_label_heading(table: Table) -> bool:
    return any(suggests(column.heading, "label") for column in table.others)


def _agree(first: Column, second: Column) -> bool:
    """Whether the two divide the rows in the same way."""
    count = len(set(first.values))
    pairs = zip(first.values, second.values, strict=True)
    return count == len(set(second.values)) and count == len(set(pairs))
