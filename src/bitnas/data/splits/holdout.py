"""The test split of data that has none, and the ledger that keeps it the same under one name."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.copies.groups import connect
from bitnas.data.splits.rows import Row
from bitnas.storage import digest, locked, read_versioned, write_whole

LEDGER_VERSION = 1
FEWEST_GROUPS = 2  # of each class, so that two folds are possible


@dataclass
class Ledger:
    """Whether each image, file and group ever seen is in the test split. It holds only hashes."""

    in_test: dict[str, bool] = field(default_factory=dict)
    version: int = LEDGER_VERSION


@contextmanager
def open_ledger(state: Path, name: str | None, fraction: float) -> Iterator[Ledger]:
    """The ledger of `name`, saved if the block succeeds. With no name, a blank one."""
    if name is None:
        yield Ledger()
        return
    path = state / "splits" / name / f"{fraction:g}.json"
    with locked(path):
        ledger = Ledger()
        if path.exists():
            fix = "It is the record of this name's test split. Restore it, or use another --name."
            ledger.in_test = read_versioned(
                path, LEDGER_VERSION, lambda stored: dict(stored["in_test"]), fix, "version"
            )
        before = dict(ledger.in_test)
        yield ledger
        if ledger.in_test != before:
            write_whole(path, json.dumps(vars(ledger), indent=0, sort_keys=True).encode())


def hold_out(rows: Sequence[Row], fraction: float, ledger: Ledger) -> list[bool | None]:
    """Whether each row is for testing; None for a row that would join the two sides."""
    known = ledger.in_test
    sides = _known_sides(rows, known)
    members = defaultdict(list)
    for index, group in enumerate(connect([row.links for row in rows]).tolist()):
        members[group].append(index)

    free = []
    for group in members.values():
        pins = {known[key] for index in group for key in rows[index].ids if key in known}
        if not pins and any(rows[index].split == "validation" for index in group):
            pins = {False}
        if not pins:
            free.append(group)
        elif len(pins) == 1:
            sides |= dict.fromkeys(group, pins.pop())

    free.sort(key=lambda group: min(rows[index].image.image_id for index in group))
    for group, chosen in zip(free, _choose(rows, free, sides, fraction), strict=True):
        sides |= dict.fromkeys(group, bool(chosen))

    for index, side in sides.items():
        row = rows[index]
        known[_file_id(row)] = side
        for key in row.ids:
            known.setdefault(key, side)
    return [sides.get(index) for index in range(len(rows))]


def _known_sides(rows: Sequence[Row], known: dict[str, bool]) -> dict[int, bool]:
    """The sides of the files seen before, renamed or not. A new copy of one is not among them."""
    sides = {i: known[key] for i, row in enumerate(rows) if (key := _file_id(row)) in known}
    renamed = known.keys() - {rows[index].image.image_id for index in sides}
    for index, row in enumerate(rows):
        if row.image.image_id in renamed:
            sides[index] = known[row.image.image_id]
    return sides


def _choose(
    rows: Sequence[Row], free: list[list[int]], sides: dict[int, bool], fraction: float
) -> NDArray[np.bool_]:
    """Take free groups for the test split while that brings each class nearer to its share."""

    def count(indices: Sequence[int]) -> list[int]:
        positives = sum(rows[index].is_positive for index in indices)
        return [len(indices) - positives, positives]

    sizes = np.array([count(group) for group in free]).reshape(-1, 2)
    target = np.maximum(1, fraction * np.array(count(range(len(rows)))))
    held = np.array(count([index for index, side in sides.items() if side]))
    settled = [i for i, side in sides.items() if not side and rows[i].split != "validation"]
    spare = (sizes > 0).sum(axis=0) + np.minimum(count(settled), FEWEST_GROUPS) - FEWEST_GROUPS
    chosen = np.zeros(len(free), bool)

    def take(group: int) -> None:
        if (spare >= (sizes[group] > 0))[sizes[group] > 0].all():
            chosen[group] = True
            held[:] += sizes[group]
            spare[:] -= sizes[group] > 0

    for group, size in enumerate(sizes):
        if size @ ((2 * (held - target) + size) / target) <= 0:  # the change in squared error
            take(group)
    for label in (0, 1):  # If every group of a class is too large, the smallest has to do.
        for group in np.argsort(sizes.sum(axis=1), kind="stable").tolist():
            if not held[label] and sizes[group, label]:
                take(group)
    return chosen


def _file_id(row: Row) -> str:
    return digest(row.image.image_id, row.name)
