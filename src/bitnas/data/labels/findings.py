"""The labels of each row: one in a cell, several in a cell, or a column for each class."""

import re

from bitnas.data.labels.classes import Wanted
from bitnas.data.labels.headings import plain
from bitnas.data.labels.layout import VERBATIM, Column
from bitnas.data.sources.records import NO_FINDING
from bitnas.data.sources.samples import fold

Findings = tuple[str, ...]

YES_OR_NO = dict.fromkeys(("1", "true", "yes", "y", "t", "x"), True)
YES_OR_NO |= dict.fromkeys(("0", "false", "no", "n", "f"), False)

_UNCERTAIN = "-1"
_SEPARATORS = (*"|;,/+&", " and ", " ")
_PLURAL = re.compile("(labels|tags|findings|classes|categories|defects)$")
_NEGATIONS = {"no", "not", "non", "without"}


def is_indicator(column: Column) -> bool:
    return column.distinct <= {*YES_OR_NO, _UNCERTAIN}


def findings_in(column: Column, wanted: Wanted) -> list[Findings]:
    """Each row's labels. There are none where its cell is blank."""
    if column.heading.endswith(VERBATIM):
        return [(cell,) if cell else () for cell in column.cells]
    cells = {cell: _unlisted(cell) for cell in set(column.cells) if cell}
    found: dict[str, Findings] = {cell: (text,) for cell, text in cells.items()}
    is_plural = bool(_PLURAL.search(plain(column.heading)))
    is_cut = False
    for separator in _SEPARATORS:
        names = {fold(name) for own in found.values() for name in own}
        if (separator in "|;," or not is_cut) and _separates(separator, names, wanted, is_plural):
            is_cut = True
            found = {
                cell: tuple(part for name in own for part in _parts(name, separator))
                for cell, own in found.items()
            }
    return [found.get(cell, ()) for cell in column.cells]


def indicated(columns: list[Column], wanted: Wanted) -> list[Findings | None]:
    """The headings that each row marks; None where it is uncertain of a class that matters.

    A blank or -1 means absent, unless the columns always say so in another way.
    """
    values = {value for column in columns for value in column.values}
    is_sign = values <= {"1", _UNCERTAIN}
    table = list(zip(*(column.cells for column in columns), strict=True))
    is_filled = len(columns) > 1 and all(all(cells) or not any(cells) for cells in table)
    named = [wanted.is_among([column.heading]) for column in columns]
    matters = named if any(named) else [True] * len(columns)
    nothing = f"not {wanted.positives[0]}" if len(wanted.positives) == 1 else NO_FINDING
    rows: list[Findings | None] = []
    for cells in table:
        marks = [YES_OR_NO.get(fold(cell), False) for cell in cells]
        own = [(cell, mark) for cell, mark, m in zip(cells, marks, matters, strict=True) if m]
        if is_filled and not any(cells):
            rows.append(())
        elif not is_sign and (_UNCERTAIN, False) in own and not any(mark for _, mark in own):
            rows.append(None)
        else:
            marked = (c.heading for c, mark in zip(columns, marks, strict=True) if mark)
            rows.append(tuple(marked) or (nothing,))
    return rows


def one_label(findings: Findings, wanted: Wanted) -> str | None:
    """An image is positive if any of its findings is. None if nothing says which counts."""
    names = {fold(name): name for name in reversed(findings)}
    if len(names) > 1:
        names.pop(NO_FINDING, None)
    if len(names) > 1 and not (wanted.positives or wanted.negatives):
        return None
    positives, negatives = (set(map(fold, side)) for side in (wanted.positives, wanted.negatives))
    # With both sides named, a finding on neither side would leave the image out.
    return names[
        min(names, key=lambda n: (n not in positives, (n in negatives) != bool(positives), n))
    ]


def _unlisted(cell: str) -> str:
    """`['a', 'b']` as `a|b`."""
    if listed := re.fullmatch(r"(?:\[|(?:set)?[({](?=['\")}]))(.*)[\])}]", cell):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""", listed[1])
        return "|".join(map("".join, items)) or NO_FINDING
    return " ".join(cell.split()).removesuffix(".") or cell


def _parts(text: str, separator: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(separator))))


def _separates(separator: str, cells: set[str], wanted: Wanted, is_plural: bool) -> bool:
    """Whether the parts of cells recur as findings do, and not as the words of names do."""
    split = [_parts(cell, separator) for cell in cells]
    several = [set(parts) for parts in split if len(parts) > 1 and re.search(r"\w", parts[0])]
    if not several or wanted.is_among(
        cell for cell in cells if separator in cell.strip(separator) and separator != " "
    ):
        return False
    parts = set().union(*split)
    is_wanted = wanted.is_among(set().union(*several))
    recur = len(parts) < sum(map(len, split))
    if separator in "|;":
        return is_wanted or recur
    # One `tiger cat` beside `tiger` and `cat` is a name.
    alone = [bool(some & cells) if separator == "," else some <= cells for some in several]
    are_findings = 2 * sum(alone) >= len(alone)
    if separator != " ":
        return is_wanted or are_findings or (is_plural and recur and separator == ",")
    if parts & _NEGATIONS or any(" " in name for name in wanted.names):
        return False
    are_tags = 2 * sum(bool(some & cells) for some in several) >= len(several) > 1
    if is_plural and (are_tags or 2 * len(parts) < len(cells)):
        return True
    is_likely = is_plural or len(parts) < len(cells)
    return are_findings or all(map(str.isdigit, parts)) or (is_wanted and is_likely)
