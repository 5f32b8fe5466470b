"""The page on which a user checks training labels: one HTML file that loads nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.sources.sheets import clean_cell
from bitnas.model.suspects import Suspect
from bitnas.model.table import as_text
from bitnas.report.page import environment
from bitnas.report.thumbnails import thumbnail
from bitnas.storage import write_whole

MOST_SUSPECTS, MOST_OUTLIERS = 2000, 500
_PIXELS = 224 * 224


@dataclass(frozen=True)
class LabelsFile:
    """What the page saves, before any change."""

    name: str
    headings: list[str]
    rows: list[tuple[str, str, str, str]]  # image, label, group, split
    labels: list[str]
    left_out: str  # the label that keeps an image out of a search
    command: str  # that searches with the file


def page_path(state: Path, name: str, version: int) -> Path:
    """Beside the version's report, which links to it."""
    return state / "reports" / name / f"version-{version}-review.html"


def announce_review(state: Path, name: str, version: int) -> None:
    """Until there is a review, the report's link leads to the command that writes it."""
    if not (page := page_path(state, name, version)).exists():
        text = environment().get_template("unreviewed.html").render(model=f"{name}/{version}")
        write_whole(page, text.encode())


def render_review(
    model: str,
    suspects: Sequence[Suspect],
    outliers: Sequence[Suspect],
    pixels: Callable[[Sequence[str]], Sequence[NDArray[np.uint8]]],
    table: LabelsFile | None,
) -> str:
    """Without a `table`, the page only shows."""
    lists = {"suspects": suspects[:MOST_SUSPECTS], "outliers": outliers[:MOST_OUTLIERS]}
    shown = {each.image: each for chosen in lists.values() for each in chosen}
    places = {name: at for at, name in enumerate(shown)}
    rows = {row[0]: at for at, row in enumerate(table.rows)} if table else {}
    content: dict[str, object] = {
        "cards": [
            vars(each) | {"picture": thumbnail(image, _PIXELS), "row": rows.get(each.image)}
            for each, image in zip(shown.values(), pixels(list(shown)), strict=True)
        ],
        "lists": {key: [places[each.image] for each in chosen] for key, chosen in lists.items()},
    }
    if table:
        content["file"] = {
            "name": table.name,
            "headings": table.headings,
            "rows": [list(map(_cell, row)) for row in table.rows],
            "labels": [[label, _cell(label)] for label in table.labels],
            "leftOut": table.left_out,
        }
    script = files("bitnas.report").joinpath("templates", "review.js").read_text("utf-8")
    return (
        environment()
        .get_template("review.html")
        .render(
            model=model,
            ranked=len(suspects),
            outliers=len(outliers),
            shown={key: len(chosen) for key, chosen in lists.items()},
            table=table,
            content=content,
            script=script,
            script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _cell(text: str) -> str:
    """`--labels` trims spaces and reads 1.0 as 1, but not within single quotes."""
    return f"'{text}'" if clean_cell(text) != text and "'" not in text else as_text(text)
