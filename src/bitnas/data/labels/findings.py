"""The labels of each row: one in a cell, several in a cell, or a column for each class."""

import re

from bitnas.data.labels.classes import Wanted
from bitnas.data.labels.layout import Column
from bitnas.data.sources.samples import fold

Findings = tuple[str, ...]

NOTHING = "none"  # the label of an image in which nothing was found
YES_OR_NO = dict.fromkeys(("1", "true", "yes", "y", "t", "x"), True)
YES_OR_NO |= dict.fromkeys(("0", "false", "no", "n", "f"), False)

_UNCERTAIN = "-1"
_SEPARATORS = (*"|;,/+&", " and ", " ")


def is_indicator(column: Column) -> bool:
    return column.distinct <= {*YES_OR_NO, _UNCERTAIN}


def findings_in(column: Column, wanted: Wanted) -> list[Findings]:
    """Each row's labels. There are none where its cell is blank."""
    cells = {cell: _unlisted(cell) for cell in set(column.cells) if cell}
    whole = set(map(fold, cells.values()))
    separator = next((s for s in _SEPARATORS if _separates(s, whole, wanted)), None)
    found = {
        cell: tuple(filter(None, map(str.strip, text.split(separator)))) if separator else (text,)
        for cell, text in cells.items()
    }
    return [found.get(cell, ()) for cell in column.cells]


def indicated(columns: list[Column], wanted: Wanted) -> list[Findings | None]:
    """The headings that each row marks; None where it is uncertain of a class that matters.

    A blank means absent. So does -1, unless the columns have another way to say so.
    """
    values = {value for column in columns for value in column.values}
    is_sign = values <= {"1", _UNCERTAIN}
    named = [wanted.is_among([column.heading]) for column in columns]
    matters = named if any(named) else [True] * len(columns)
    nothing = f"not {wanted.positives[0]}" if len(wanted.positives) == 1 else NOTHING
    rows: list[Findings | None] = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        marks = [YES_OR_NO.get(fold(cell), False) for cell in cells]
        own = [(cell, mark) for cell, mark, m in zip(cells, marks, matters, strict=True) if m]
        if not is_sign and (_UNCERTAIN, False) in own and not any(mark for _, mark in own):
            rows.append(None)
        else:
            marked = (c.heading for c, mark in zip(columns, marks, strict=True) if mark)
            rows.append(tuple(marked) or (nothing,))
    return rows


def one_label(findings: Findings, wanted: Wanted) -> str | None:
    """An image is positive if any of its findings is. None if nothing says which counts."""
    names = {fold(name): name for name in reversed(findings)}
    if len(names) > 1:
        names.pop(NOTHING, None)
    if len(names) > 1 and not (wanted.positives or wanted.negatives):
        return None
    positives, negatives = (set(map(fold, side)) for side in (wanted.positives, wanted.negatives))
    # With both sides named, a finding on neither side would leave the image out.
    return names[
        min(names, key=lambda n: (n not in positives, (n in negatives) != bool(positives), n))
    ]


def _unlisted(cell: str) -> str:
    """`['a', 'b']` as `a|b`."""
    if listed := re.fullmatch(r"\[(.*)\]", cell):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""", listed[1])
        return "|".join(map("".join, items)) or NOTHING
    return " ".join(cell.split()).removesuffix(".") or cell


def _separates(separator: str, cells: set[str], wanted: Wanted) -> bool:
    """Whether the parts of cells recur as findings do, and not as the words of names do."""
    split = [list(filter(None, map(str.strip, cell.split(separator)))) for cell in cells]
    several = [set(parts) for parts in split if len(parts) > 1 and re.search(r"\w", parts[0])]
    if not several or wanted.is_among(
        cell for cell in cells if separator in cell.strip(separator) and separator != " "
    ):
        return False
    parts = set().union(*split)
    is_wanted = wanted.is_among(set().union(*several))
    if separator in "|;":
        return is_wanted or len(parts) < sum(map(len, split))
    if separator == ",":
        return is_wanted or any(some & cells for some in several)
    if any(separator in name for name in wanted.names):
        return False
    return any(some <= cells for some in several) or (is_wanted and len(parts) < len(cells))
