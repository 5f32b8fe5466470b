"""The test split of data that has none, and the ledger that keeps it the same under one name."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.copies.groups import connect
from bitnas.data.sources.samples import fold
from bitnas.data.splits.records import record_folder
from bitnas.data.splits.rows import Row
from bitnas.storage import digest, locked, read_versioned, write_whole

LEDGER_VERSION = 1
FEWEST_GROUPS = 2  # of each class, so that two folds are possible

Stratum = tuple[int, str]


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
    path = record_folder(state, name) / f"{fraction:g}.json"
    with locked(state / "splits" / name / path.name):  # Locks stay out of git.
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
        known[file_id(row)] = side
        for key in row.ids:
            known.setdefault(key, side)
    return [sides.get(index) for index in range(len(rows))]


def _known_sides(rows: Sequence[Row], known: dict[str, bool]) -> dict[int, bool]:
    """The sides of the files seen before, renamed or not. A new copy of one is not among them."""
    sides = {i: known[key] for i, row in enumerate(rows) if (key := file_id(row)) in known}
    renamed = known.keys() - {rows[index].image.image_id for index in sides}
    for index, row in enumerate(rows):
        if row.image.image_id in renamed:
            sides[index] = known[row.image.image_id]
    return sides


def _choose(
    rows: Sequence[Row], free: list[list[int]], sides: dict[int, bool], fraction: float
) -> NDArray[np.bool_]:
    """Take free groups for the test split while that brings each stratum nearer to its share."""
    strata = _strata(rows, [*free, *([index] for index in sides)])

    def count(indices: Iterable[int]) -> Counter[Stratum]:
        return Counter(strata[index] for index in indices)

    sizes = [count(group) for group in free]
    target = {stratum: max(1, fraction * total) for stratum, total in Counter(strata).items()}
    held = count(index for index, side in sides.items() if side)
    settled = count(i for i, side in sides.items() if not side and rows[i].split != "validation")
    spare = Counter(stratum for size in sizes for stratum in size)
    spare.update({s: min(settled[s], FEWEST_GROUPS) - FEWEST_GROUPS for s in target})
    chosen = np.zeros(len(free), bool)

    def take(group: int) -> None:
        if all(spare[stratum] > 0 for stratum in sizes[group]):
            chosen[group] = True
            held.update(sizes[group])
            spare.subtract(sizes[group].keys())

    for group, size in enumerate(sizes):
        error_change = sum(
            n * ((2 * (held[s] - target[s]) + n) / target[s]) for s, n in size.items()
        )
        if error_change <= 0:
            take(group)
    smallest_first = sorted(range(len(free)), key=lambda group: len(free[group]))
    for stratum in sorted(target):  # If all its groups are too large, the smallest has to do.
        for group in smallest_first:
            if held[stratum]:
                break
            if stratum in sizes[group]:
                take(group)
    return chosen


def _strata(rows: Sequence[Row], groups: list[list[int]]) -> list[Stratum]:
    """Each row's class and kind. The kinds that are too rare to split count as one."""
    kinds = [fold(row.kind) for row in rows]
    spread = Counter(kind for group in groups for kind in {kinds[index] for index in group})
    return [
        (row.label, kind if spread[kind] > FEWEST_GROUPS else "")
        for row, kind in zip(rows, kinds, strict=True)
    ]


def file_id(row: Row) -> str:
    return digest(row.image.image_id, row.name)
