"""Predictions as CSV that a program can join and a spreadsheet can open safely."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Literal, TextIO

import numpy as np

from bitnas.errors import UserError
from bitnas.model.classifier import Prediction

SCORED_COLUMNS = ("image", "label", "predicted", "probability", "correct")
# A spreadsheet runs a cell that starts with one of = + - @, unless it is a number or a lone sign.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*)?\Z)\s*[=+\-@]")
# Spreadsheets also end a cell at these, which the csv module leaves unquoted.
_OTHER_SEPARATOR = re.compile(r"[;\t\r]")


def answer_columns(classes: Sequence[str] = ()) -> list[str]:
    return ["label", "probability", "unfamiliar", *(f"probability_{name}" for name in classes)]


def write_table(
    predictions: Iterable[Prediction], file: TextIO, classes: Sequence[str] = ()
) -> None:
    """Write a row for each readable image, then raise a `UserError` that lists the others.

    With `classes`, the rows end in each one's probability.
    """
    write_row(["image", *answer_columns(classes)], file)
    problems = []
    for each in predictions:
        if each.label is None:
            problems.append(f"  {each.error}")
            continue
        row = [as_path(each.image), as_text(each.label), np.float32(each.probability)]
        row.append("" if each.unfamiliar is None else str(each.unfamiliar).lower())
        write_row([*row, *map(np.float32, each.probabilities[: len(classes)])], file)
    file.flush()
    if problems:
        raise UserError("\n".join([f"No prediction for {len(problems)} of the files:", *problems]))


def write_scored(rows: Iterable[tuple[str, str, str, float]], file: TextIO) -> None:
    """For each labelled image: its name, its label, the predicted class and the probability."""
    write_row(SCORED_COLUMNS, file)
    for image, label, predicted, probability in rows:
        texts = [as_path(image), as_text(label), as_text(predicted)]
        write_row([*texts, np.float32(probability), str(label == predicted).lower()], file)


def write_row(cells: Sequence[object], file: TextIO) -> None:
    must_quote = any(isinstance(cell, str) and _OTHER_SEPARATOR.search(cell) for cell in cells)
    quoting: Literal[0, 1] = csv.QUOTE_ALL if must_quote else csv.QUOTE_MINIMAL
    csv.writer(file, lineterminator="\n", quoting=quoting).writerow(cells)


def as_path(cell: str) -> str:
    """A file's name, disarmed in a way that leaves it the same path."""
    return "./" + cell if _FORMULA.match(cell) else cell


def as_text(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell
