"""Puts each image in train, validation or test, and leaves out those that would leak."""

from collections import Counter
from dataclasses import replace
from typing import get_args

from pydantic import BaseModel

from bitnas.data.copies.groups import connect
from bitnas.data.labels.classes import Classes
from bitnas.data.sources.samples import Split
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
    counts = Counter(row.is_positive for row in rows if row.split != "test")
    for is_positive, name in enumerate((classes.negative, classes.positive)):
        if (count := counts[bool(is_positive)]) < FEWEST_IMAGES:
            raise UserError(
                f"There are too few images of the class {name} to train on: {count}. "
                f"Each class needs {FEWEST_IMAGES} at the very least, and does better with 100."
            )


def check_splits(rows: list[Row], leaks: list[Leak], classes: Classes, *, derived: bool) -> None:
    """Every split has both classes, and the development part can fill two folds."""
    development = [row for row in rows if row.split != "test"]
    groups = connect([row.links for row in development]).tolist()
    present = {(row.split, row.is_positive) for row in rows}
    dropped = f" after {len(leaks):,} leaked images were dropped" if leaks else ""
    for is_positive, name in enumerate((classes.negative, classes.positive)):
        own = {g for g, r in zip(groups, development, strict=True) if r.is_positive == is_positive}
        if len(own) < FEWEST_GROUPS or (derived and ("test", is_positive) not in present):
            raise UserError(
                f"The class {name} has too few independent images to split{dropped}: copies of "
                f"one picture, and members of one group, count as one, which leaves {len(own)}. "
                "Add images, or check the groups and --test-fraction."
            )
        for split in _PRECEDENCE:
            is_used = split == "train" or (split, not is_positive) in present
            if is_used and (split, is_positive) not in present:
                raise UserError(
                    f"The {split} split has no image of the class {name}{dropped}. "
                    "Every split needs both classes."
                )


def _anchors(rows: list[Row]) -> list[Row]:
    """For each row, the row tied to it whose split has the strongest claim."""
    groups = connect([row.links for row in rows]).tolist()
    ranked = sorted(zip(groups, rows, strict=True), key=lambda p: _PRECEDENCE.index(p[1].split))
    strongest = dict(ranked)
    return [strongest[group] for group in groups]


def _leak(row: Row, anchor: Row) -> Leak:
    return Leak(name=row.name, split=row.split, linked_to=anchor.name, linked_split=anchor.split)
