"""A CSV, TSV or xlsx file as rows of clean text cells."""

import csv
import io
import re
from collections.abc import Iterator

from bitnas.errors import UserError

Lines = list[tuple[int, list[str]]]  # line number and cells; no blank rows

SUFFIXES = (".csv", ".tsv", ".xlsx")

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\u2060\x1a]")


def readings(title: str, content: bytes) -> Iterator[dict[str, Lines]]:
    """Ways to read the file, as sheets by name: a workbook, or text cut at each delimiter."""
    if content.startswith(b"PK\x03\x04"):
        yield _sheets(title, content)
        return
    from charset_normalizer import from_bytes

    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise UserError(f"{title} is not a table. Save it as CSV (UTF-8) or xlsx.")
    for delimiter in ",;\t| ":
        lines = io.StringIO(str(text), newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            yield {"": _rows((reader.line_num, row) for row in reader)}
        except csv.Error as error:
            raise UserError(f"{title}, line {reader.line_num}: {error}.") from None


def _sheets(title: str, content: bytes) -> dict[str, Lines]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs write too small a size.
        return {sheet.title: _rows(enumerate(sheet.values, 1)) for sheet in sheets}
    except Exception as error:  # openpyxl lets zip, XML and key errors through.
        raise UserError(f"{title} is not an xlsx workbook ({error}). Save it as CSV.") from None


def _rows(raw: Iterator[tuple[int, list[str]]]) -> Lines:
    rows = ((line, [_cell(value) for value in values]) for line, values in raw)
    return [(line, cells) for line, cells in rows if any(cells)]


def _cell(value: object) -> str:
    text = "" if value is None else _INVISIBLE.sub("", str(value)).strip()
    if wrapped := re.fullmatch(r"""="(.*)"|'(.*)'|([+-]?\d+)\.0""", text):
        return "".join(wrapped.groups(""))  # as spreadsheets and data frames write 007 and 1
    return text
