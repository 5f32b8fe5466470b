"""Predictions as CSV that a program can join and a spreadsheet can open safely."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

import numpy as np

from bitnas.errors import UserError
from bitnas.model.classifier import Prediction

# A spreadsheet runs a cell that starts with one of = + - @, unless it is a number or a lone sign.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*)?\Z)\s*[=+\-@]")
# Spreadsheets also end a cell at these, which the csv module leaves unquoted.
_OTHER_SEPARATOR = re.compile(r"[;\t\r]")


def write_table(predictions: Iterable[Prediction], file: TextIO) -> None:
    """Write a row for each readable image, then raise a `UserError` that lists the others."""
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(["image", "label", "probability"])
    problems = []
    for each in predictions:
        if each.label is None:
            problems.append(f"  {each.error}")
            continue
        # "./" disarms a path and leaves it the same path.
        row = [_as_text(each.image, "./"), _as_text(each.label, "'"), np.float32(each.probability)]
        (quoted if _OTHER_SEPARATOR.search(each.image + each.label) else plain).writerow(row)
    file.flush()
    if problems:
        raise UserError("\n".join([f"No prediction for {len(problems)} of the files:", *problems]))


def write_scored(rows: Iterable[tuple[str, str, str, float]], file: TextIO) -> None:
    """For each labelled image: its name, its label, the predicted class and the probability."""
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(["image", "label", "predicted", "probability", "correct"])
    for image, label, predicted, probability in rows:
        texts = [_as_text(image, "./"), _as_text(label, "'"), _as_text(predicted, "'")]
        row = [*texts, np.float32(probability), str(label == predicted).lower()]
        (quoted if _OTHER_SEPARATOR.search("".join(texts)) else plain).writerow(row)


def _as_text(cell: str, guard: str) -> str:
    return guard + cell if _FORMULA.match(cell) else cell
