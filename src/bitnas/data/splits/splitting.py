"""Puts each image in train, validation or test, and leaves out those that would leak."""

from collections import Counter
from dataclasses import replace
from typing import get_args

from pydantic import BaseModel

from bitnas.data.copies.groups import connect
from bitnas.data.labels.classes import Classes
from bitnas.data.sources.samples import Split, some
from bitnas.data.splits.holdout import FEWEST_GROUPS, Ledger, hold_out
from bitnas.data.splits.rows import Row
from bitnas.errors import UserError

FEWEST_IMAGES = 4  # of each class, outside the user's own test split

_PRECEDENCE: tuple[Split, ...] = get_args(Split)


class Leak(BaseModel):
    """An image left out because a copy of it, or its group, is in a later split."""

    name: str
    split: Split
    linked_to: str
    linked_split: Split


def split_rows(rows: list[Row], fraction: float, ledger: Ledger) -> tuple[list[Row], list[Leak]]:
    """Hold out `fraction` for testing, unless it is 0. Then drop whatever leaks."""
    bridges = []
    if fraction:
        sides = hold_out(rows, fraction, ledger)
        rows = [
            replace(r, split="test") if side else r for r, side in zip(rows, sides, strict=True)
        ]
        # Leaving a bridge out first spares the older training images that only it ties to the test.
        bridges = [
            _leak(row, anchor)
            for row, anchor, side in zip(rows, _anchors(rows), sides, strict=True)
            if side is None
        ]
        rows = [row for row, side in zip(rows, sides, strict=True) if side is not None]
    pairs = list(zip(rows, _anchors(rows), strict=True))
    leaks = [_leak(row, anchor) for row, anchor in pairs if row.split != anchor.split]
    return [row for row, anchor in pairs if row.split == anchor.split], bridges + leaks


def check_enough(rows: list[Row], classes: Classes) -> None:
    counts = Counter(row.label for row in rows if row.split != "test")
    few = [f"{n}: {counts[at]}" for at, n in enumerate(classes.names) if counts[at] < FEWEST_IMAGES]
    if few:
        raise UserError(
            f"There are too few images of the class {some(few, 30)}. Each class needs "
            f"{FEWEST_IMAGES} to train on at the very least, and does better with 100. "
            f"Add images{_or_leave_out(classes)}."
        )


def check_splits(rows: list[Row], leaks: list[Leak], classes: Classes, *, derived: bool) -> None:
    """Every split has every class, and the development part can fill two folds."""
    development = [row for row in rows if row.split != "test"]
    groups = connect([row.links for row in development]).tolist()
    pairs = {(row.label, group) for row, group in zip(development, groups, strict=True)}
    spread = Counter(label for label, _ in pairs)
    present = {(row.split, row.label) for row in rows}
    dropped = f" after {len(leaks):,} leaked images were dropped" if leaks else ""
    if few := {
        name: spread[at]
        for at, name in enumerate(classes.names)
        if spread[at] < FEWEST_GROUPS or (derived and ("test", at) not in present)
    }:
        raise UserError(
            f"The class {some(list(few), 30)} has too few independent images to split{dropped}: "
            "copies of one picture, and members of one group, count as one, which leaves "
            f"{min(few.values())}. Add images, or check the groups and --test-fraction"
            f"{_or_leave_out(classes)}."
        )
    used = {"train", *(split for split, _ in present)}
    for split in filter(used.__contains__, _PRECEDENCE):
        if absent := [name for at, name in enumerate(classes.names) if (split, at) not in present]:
            raise UserError(
                f"The {split} split has no image of the class {some(absent, 30)}{dropped}. "
                f"Every split needs every class. Move some there{_or_leave_out(classes)}."
            )


def _or_leave_out(classes: Classes) -> str:
    others = ", or merge the class with another, or leave it out with --exclude CLASS"
    return others if len(classes.names) > 2 else ""


def _anchors(rows: list[Row]) -> list[Row]:
    """For each row, the row tied to it whose split has the strongest claim."""
    groups = connect([row.links for row in rows]).tolist()
    ranked = sorted(zip(groups, rows, strict=True), key=lambda p: _PRECEDENCE.index(p[1].split))
    strongest = dict(ranked)
    return [strongest[group] for group in groups]


def _leak(row: Row, anchor: Row) -> Leak:
    return Leak(name=row.name, split=row.split, linked_to=anchor.name, linked_split=anchor.split)
