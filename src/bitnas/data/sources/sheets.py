"""A CSV, TSV, xlsx, JSON or XML file as rows of clean text cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bitnas.data.sources.annotations import cvat_records
from bitnas.data.sources.records import NotATableError, json_rows, record_rows

Lines = list[tuple[int, list[str]]]  # line number and cells; no blank rows

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".ndjson", ".manifest", ".xml")

_PROBED = 2**16  # characters
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\u2060\x1a]")
# As programs write 007, 1, and text that a spreadsheet would run.
_WRAPPED = re.compile(r"""="(.*)"|'([^']*)'|([+-]?\d+)\.0|'(\s*[=+\-@](?s:.*))""")


@dataclass(frozen=True)
class Sheet:
    rows: Lines
    name: str = ""
    delimiter: str = ""
    unit: str = "line"  # what the rows' numbers count


def readings(title: str, content: bytes) -> Iterator[list[Sheet]]:
    """Ways to read the file: a workbook's sheets, JSON, or text cut at each delimiter."""
    if content.startswith(b"PK\x03\x04"):
        yield _workbook(title, content)
        return
    if re.match(rb"(\xef\xbb\xbf)?\s*<(\?xml|annotations>)", content):
        if b"<annotations>" in content:
            rows = record_rows(enumerate(cvat_records(title, content), 1))
            yield [Sheet(clean_rows(rows), unit="image")]
        return
    from charset_normalizer import from_bytes

    possible = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Its favourite can be Windows-1252 for a short text that is valid UTF-8.
    decoded = min(possible, key=lambda m: ("\0" in str(m), m.encoding != "utf_8"), default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise NotATableError(f"{title} is not a table. Save it as CSV (UTF-8) or xlsx.")
    if re.match(r'\s*((\[\s*)?\{|\[\s*\[)\s*"', text):
        unit, rows = json_rows(title, text)
        yield [Sheet(clean_rows(rows), unit=unit)]
        return
    lines = [line for line in text[:_PROBED].splitlines() if line.strip()]

    def regularity(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return max(counts.values(), default=0)

    # Decimal commas could pass for delimiters, but they are not in every line.
    for delimiter in filter(
        text.__contains__, [*sorted(",;\t|", key=regularity, reverse=True), " "]
    ):
        yield [Sheet(clean_rows(_delimited(text, delimiter)), delimiter=delimiter)]


def clean_rows(raw: Iterable[tuple[int, Iterable[object]]]) -> Lines:
    rows = ((line, [clean_cell(value) for value in values]) for line, values in raw)
    return [(line, cells) for line, cells in rows if any(cells)]


def clean_cell(value: object) -> str:
    text = "" if value is None else _INVISIBLE.sub("", str(value)).strip()
    return "".join(wrapped.groups("")) if (wrapped := _WRAPPED.fullmatch(text)) else text


def _delimited(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # An unclosed quote makes one cell of the rest, which is reported once the images are known.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    first_line = 1
    for row in reader:
        yield first_line, row
        first_line = reader.line_num + 1


def _workbook(title: str, content: bytes) -> list[Sheet]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs write too small a size.
        return [Sheet(clean_rows(enumerate(sheet.values, 1)), sheet.title) for sheet in sheets]
    except Exception as error:  # openpyxl lets zip, XML and key errors through.
        raise NotATableError(
            f"{title} is not an xlsx workbook ({error}). Save it as CSV."
        ) from None
