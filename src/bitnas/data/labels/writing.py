"""Labelled images as a table that `--labels` reads back unchanged."""

from collections.abc import Collection, Sequence

from bitnas.data.labels.classes import Wanted
from bitnas.data.labels.findings import findings_in
from bitnas.data.labels.layout import VERBATIM, read_column
from bitnas.data.sources.samples import Sample

LEFT_OUT = "unlabelled"  # An image with this label stays in the table, and out of a search.


def headings(samples: Sequence[Sample], wanted: Wanted) -> list[str]:
    """A class such as `NA` or `cat and dog` would be taken for no label, or for two."""
    labels, groups = {s.label for s in samples}, {s.group for s in samples} - {""}
    return [
        "image",
        "label" if _survive(labels, wanted) else f"label {VERBATIM}",
        "group" if _survive(groups, None) else f"group {VERBATIM}",
        "split",
    ]


def _survive(values: Collection[str], wanted: Wanted | None) -> bool:
    cells = list(values)
    column = read_column("", cells, [[] for _ in cells])
    is_whole = not wanted or findings_in(column, wanted) == [(cell,) for cell in cells]
    return column.cells == cells and is_whole
