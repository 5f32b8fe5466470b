"""Marmot's table pages, cut into tables and as many other regions of like size."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bitnas.data.catalogue.marmot_pages import Box, Page, cut, read_pages
from bitnas.data.catalogue.writing import Imported
from bitnas.data.sources.files import ImageFile

_TRUTH = (
    r"(?P<folder>(?:.*/)?(?P<language>english|chinese)/(?P<kind>positive|negative))"
    r"/labeled/(?P<page>[\w.-]+)\.xml"
)
_NOT_TABLES = ("Paragraph", "Formula", "Figure", "List", "Matrix")
# These Chinese books share pages, so each pair is one document.
_SAME_BOOK = {"86": "7", "92": "8", "76": "10", "77": "11", "51": "37"}


def import_marmot_tables(files: list[ImageFile]) -> Iterator[Imported]:
    by_language = defaultdict(list)
    for page in read_pages(files, _TRUTH, lambda path: f"{path['folder']}/raw/{path['page']}.bmp"):
        by_language[page.path["language"].lower()].append(page)
    # Matched within a language, so that the script does not give the label away either.
    for language, pages in by_language.items():
        for page, others in zip(pages, _matched_negatives(pages), strict=True):
            patches = [("table", box) for box in _tables(page)]
            patches += [("other", box) for box in others]
            if not patches:
                continue
            image = page.image()
            group = f"{language}-{_SAME_BOOK.get(page.document, page.document)}"
            for number, (label, box) in enumerate(patches):
                name = f"{language}-{page.path['page']}-{number}.png"
                yield Imported(name, cut(image, box), label, group)


def _tables(page: Page) -> list[Box]:
    # What is boxed as a table on a negative page may be none: on page 56_13 it is four formulas.
    return page.boxes("TableBody") if page.path["kind"].lower() == "positive" else []


def _matched_negatives(pages: list[Page]) -> list[list[Box]]:
    """Each page's share of the regions that, one for one, are nearest to the tables in size."""
    tables = [box.size for page in pages for box in _tables(page)]
    # Some positive pages hold tables that nobody boxed, so they give no negatives.
    candidates = [
        (index, box)
        for index, page in enumerate(pages)
        if page.path["kind"].lower() == "negative" and not page.boxes("TableBody")
        for box in page.boxes(*_NOT_TABLES)
    ]
    chosen: list[list[Box]] = [[] for _ in pages]
    if tables and candidates:
        mismatch = cdist(np.log(tables), np.log([box.size for _, box in candidates]))
        for column in sorted(linear_sum_assignment(mismatch)[1]):
            index, box = candidates[column]
            chosen[index].append(box)
    return chosen
