"""Where in a sheet the headings are, which column names the images, and which rows are theirs."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bitnas.data.labels.finder import has_image_suffix
from bitnas.data.labels.headings import plain, rank, suggests
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.records import SEVERAL, flatten
from bitnas.data.sources.samples import bullets, fold, some
from bitnas.data.sources.sheets import Lines, Sheet, clean_cell
from bitnas.errors import UserError

Find = Callable[[str], list[ImageFile]]

VERBATIM = "(verbatim)"  # ends the heading of a column in which each cell is one name, as it is

_PROBED_ROWS = 400
_TITLE_ROWS = 30
_DASHES = ("\N{MINUS SIGN}", "\N{EN DASH}", "\N{EM DASH}")
_MISSING = re.compile(r"|n/?a|nan|null|<na>|[?\u2013\u2014-]+|#n/a|#.+[!?]", re.IGNORECASE)


class NoLabelsError(UserError):
    """The table is about something else."""


class UndecidedError(UserError):
    """Only the user can say which column is meant."""


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    cells: list[str]  # of every row below the headings, "" where a value is missing
    values: list[str]  # the folded cells of the rows whose image was found

    @property
    def distinct(self) -> set[str]:
        return set(self.values) - {""}

    def sample(self) -> str:
        return f"{self.heading}: {some([c[:40] for c in dict.fromkeys(self.cells) if c], 4)}"


@dataclass(frozen=True)
class Table:
    title: str
    places: list[str]  # of each row, such as "line 7"
    matches: list[list[ImageFile]]  # the images that each row could mean
    image: Column
    others: list[Column]

    def column(self, heading: str, option: str) -> Column:
        return _named(self.title, self.others, heading, option)


def read_table(
    title: str, sheet: Sheet, find: Find, image_heading: str | None, masks: set[str]
) -> Table | None:
    """None if the sheet is no table of these images."""
    width = max((len(cells) for _, cells in sheet.rows), default=0)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in sheet.rows]
    _check_quotes(title, sheet, find)
    if width < 2 or not (candidates := _image_columns(rows, find, masks)):
        return None
    headings, body = _headings(rows, candidates[0], find)
    raw = [[cells[at] for _, cells in body] for at in range(width)]
    _gather_spilled(headings, raw)
    columns = [Column(heading, cells, []) for heading, cells in zip(headings, raw, strict=True)]
    if image_heading:
        image = _named(title, columns, image_heading, "--image-column")
    else:
        image = _one_image_column(title, [columns[at] for at in candidates], find)
    matches = [_meant(name, row, find) for name, (_, row) in zip(image.cells, body, strict=True)]
    others = [
        read_column(heading, cells, matches)
        for column in columns
        if column is not image and any(column.cells)
        for heading, cells in _unfolded(column).items()
    ]
    return Table(title, [f"{sheet.unit} {line}" for line, _ in body], matches, image, others)


def undecided(title: str, what: str, option: str, samples: Sequence[str]) -> UserError:
    return UndecidedError(
        f"{title} has several columns that could be {what}. Name one with {option}:"
        + bullets(samples)
    )


def _meant(name: str, row: list[str], find: Find) -> list[ImageFile]:
    """Of several images of one name, the one in a folder that another cell of the row names."""
    if len(found := find(name)) < 2:
        return found
    narrowed = (find(f"{cell}/{name}") for cell in row if cell and cell != name)
    meant = {own[0].name: own for own in narrowed if len(own) == 1}
    return meant.popitem()[1] if len(meant) == 1 else found


def _gather_spilled(headings: list[str], columns: list[list[str]]) -> None:
    """Findings with no quotes around them run on into columns without a heading."""
    first = 0
    for at in range(1, len(columns)):
        is_loose = headings[at] == f"column {at + 1}" and not all(columns[at])
        if is_loose and any(map(_has_letters, set(columns[at]) & set(columns[first]))):
            pairs = zip(columns[first], columns[at], strict=True)
            columns[first] = [SEVERAL.join(filter(None, pair)) for pair in pairs]
            columns[at] = [""] * len(columns[at])
        else:
            first = at


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not _MISSING.fullmatch(cell)


def _image_columns(rows: Lines, find: Find, masks: set[str]) -> list[int]:
    """The columns that name the most images. A label of 0 or 1 may name 0.png and 1.png."""
    probed = rows[:: 1 + len(rows) // _PROBED_ROWS]
    columns = list(zip(*(cells for _, cells in probed), strict=True))
    named = [{files[0].name for cell in set(cells) if (files := find(cell))} for cells in columns]
    counts = [len(names - masks) for names in named]
    counts = counts if any(counts) else list(map(len, named))
    if not any(counts):  # If they are all absent, the rows are reported.
        counts = [sum(map(has_image_suffix, cells)) for cells in columns]
    found = [at for at, count in enumerate(counts) if 2 * count > max(counts)]
    return [at for at in found if any(map(has_image_suffix, columns[at]))] or found


def _one_image_column(title: str, columns: list[Column], find: Find) -> Column:
    def merit(column: Column) -> tuple[bool, int]:
        is_vague = any(len(find(cell)) > 1 for cell in column.cells[:_PROBED_ROWS])
        return is_vague, rank(column.heading, "image")

    first, *rivals = (c for c in columns if merit(c) == min(map(merit, columns)))
    if any(list(map(find, rival.cells)) != list(map(find, first.cells)) for rival in rivals):
        raise undecided(
            title, "the image", "--image-column", [c.sample() for c in (first, *rivals)]
        )
    return first


def _headings(rows: Lines, image: int, find: Find) -> tuple[list[str], Lines]:
    """The likeliest row above the first image, and the rows below it. There may be none."""

    def likeness(cells: list[str]) -> tuple[bool, int, int]:
        known = sum(suggests(cell, "image", "label", "group", "split") for cell in cells)
        filled = sum(map(bool, cells))
        return filled > 1, known, filled

    above = []
    for _, cells in rows[:_TITLE_ROWS]:
        if (find(cells[image]) or has_image_suffix(cells[image])) and not likeness(cells)[1] > 1:
            break
        above.append(cells)
    top = max(above, key=likeness, default=None)
    if top and not (likeness(top)[0] or likeness(top)[1]):  # only a title
        top = None
    start = above.index(top) + 1 if top else len(above)
    names = top or [""] * len(rows[0][1])
    if top and not top[-1] and all(cells[-1] for _, cells in rows[start:]):
        is_marks = {cell for _, cells in rows[start:] for cell in cells[1:]} <= {"1", "0", "-1"}
        is_late = suggests(top[image - 1], "image") if image else is_marks
        if is_late and not suggests(top[image], "image"):  # R gives row names no heading.
            names = ["", *top[:-1]]
    headings = [" ".join(name.split()) or f"column {at}" for at, name in enumerate(names, 1)]
    return headings, [row for row in rows[start:] if row[1] != top]


def _check_quotes(title: str, sheet: Sheet, find: Find) -> None:
    """A cell may span lines, but not lines that are the only rows of other images."""
    spans = [(line, c) for line, cells in sheet.rows for c in cells if "\n" in c or "\r" in c]
    listed = {cell for _, cells in sheet.rows for cell in cells} if spans else set()
    for line, cell in spans if sheet.delimiter else []:
        for swallowed in cell.splitlines()[1:]:
            parts = [part.strip(' "') for part in swallowed.split(sheet.delimiter)]
            lost = [part for part in parts if part not in listed and find(part)]
            if lost and len(parts) > 1:
                raise UserError(
                    f'{title}, line {line}: a quote (") is not closed, so the rows from that of '
                    f"{lost[0]} on became part of its cell. Remove the quote, or close it."
                )


def _unfolded(column: Column) -> dict[str, list[str]]:
    """Labelling tools put JSON in a cell. Each of its keys becomes a column."""
    if not any(cell.startswith(("{", "[{")) for cell in column.cells):
        return {column.heading: column.cells}
    records = []
    for cell in column.cells:
        records.append({column.heading: cell} if cell else {})
        with suppress(ValueError, RecursionError):
            records[-1] = flatten(json.loads(cell), column.heading)
    keys = list({key: None for record in records for key in record})
    if len(keys) == 2 and column.heading in keys:  # one choice as text, and several as JSON
        return {column.heading: ["".join(record.values()) for record in records]}
    return {key: [clean_cell(record.get(key)) for record in records] for key in keys}


def read_column(heading: str, cells: list[str], matches: list[list[ImageFile]]) -> Column:
    distinct = set(cells)
    signs = {"-", *_DASHES} if "+" in distinct else set()
    kept = {c: "" if c not in signs and _MISSING.fullmatch(c) else _tidy(c) for c in distinct}
    if heading.endswith(VERBATIM):
        kept = {c: c for c in distinct}
    cells = [kept[cell] for cell in cells]
    folded = {cell: fold(cell) for cell in kept.values()}
    return Column(heading, cells, [folded[c] for c, m in zip(cells, matches, strict=True) if m])


def _tidy(cell: str) -> str:
    if re.fullmatch(r"[+-]?\d{1,5}([.,]0+|(\.\d+)?[eE][+-]0[0-4])", cell):  # 1,0 and 1e+00 are 1
        return f"{float(cell.replace(',', '.')):g}"
    return "-" if cell in _DASHES else cell


def _named(title: str, columns: list[Column], heading: str, option: str) -> Column:
    for form in (str, plain, lambda name: plain(name).removeprefix("column")):
        if found := [column for column in columns if form(column.heading) == form(heading)]:
            return found[0]
    listing = bullets([column.sample() for column in columns])
    raise NoLabelsError(f"{option} {heading} is no column of {title}. It has:{listing}")
