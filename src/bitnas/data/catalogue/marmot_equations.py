"""Marmot's formula pages, cut into displayed equations and as many patches of like size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bitnas.data.catalogue.marmot_pages import Box, Page, cut, read_pages
from bitnas.data.catalogue.writing import Imported
from bitnas.data.sources.files import ImageFile

_TRUTH = r"(?P<folder>(?:.*/)?)ground[ _]truth/(?P<page>[\w.-]+)\.xml"
_INK_BELOW = 192
_PLACES_TRIED = 400
_MAX_SIZE_RATIO = 2
_SLICING_WEIGHT = 5


def import_marmot_equations(files: list[ImageFile]) -> Iterator[Imported]:
    for page in read_pages(files, _TRUTH, lambda path: f"{path['folder']}image/{path['page']}.tif"):
        yield from _cut_page(page)


def _cut_page(page: Page) -> Iterator[Imported]:
    image = page.image()
    ink = np.asarray(image) < _INK_BELOW
    glyphs = _glyphs(ink)
    taken = page.boxes("IsolatedFormula", "EmbeddedFormula")
    for number, box in enumerate(page.boxes("IsolatedFormula")):
        # Both classes are trimmed to their ink, so that margins do not give the label away.
        if not (equation := _trimmed(box, ink)):
            continue
        name = f"{page.path['page']}-{number}.png"
        yield Imported(name, cut(image, equation), "equation", page.document)
        if other := _patch_like(equation, glyphs, taken):
            taken.append(other)
            yield Imported(name, cut(image, other), "other", page.document)


def _glyphs(ink: NDArray[np.bool_]) -> NDArray[np.int64]:
    """A row of left, top, right, bottom for each connected blot."""
    blots = ndimage.find_objects(ndimage.label(ink, np.ones((3, 3)))[0])
    return np.array(
        [(xs.start, ys.start, xs.stop, ys.stop) for ys, xs in filter(None, blots)], np.int64
    )


def _trimmed(box: Box, ink: NDArray[np.bool_]) -> Box | None:
    ys, xs = np.nonzero(ink[box.top : box.bottom, box.left : box.right])
    if not len(xs):
        return None
    xs, ys = xs + box.left, ys + box.top
    return Box(int(xs.min()), int(ys.min()), int(xs.max()) + 1, int(ys.max()) + 1)


def _patch_like(equation: Box, glyphs: NDArray[np.int64], taken: list[Box]) -> Box | None:
    """The run of whole glyphs that is nearest to the equation in size and touches no taken box."""
    size = np.array(equation.size)
    blocked = np.array(taken)
    centres = (glyphs[:, :2] + glyphs[:, 2:]) / 2
    best, least_cost = None, np.inf
    for corner in glyphs[:: -(-len(glyphs) // _PLACES_TRIED), :2]:
        inside = ((centres >= corner) & (centres <= corner + size)).all(axis=1)
        if not inside.any():
            continue
        box = np.concatenate([glyphs[inside, :2].min(axis=0), glyphs[inside, 2:].max(axis=0)])
        mismatch = np.abs(np.log((box[2:] - box[:2]) / size))
        if mismatch.max() > np.log(_MAX_SIZE_RATIO) or _overlaps(blocked, box).any():
            continue
        # Letters sliced by the edge would mark a patch as negative, whatever it shows.
        sliced = (_overlaps(glyphs, box) & ~inside).sum() / inside.sum()
        if (cost := mismatch.sum() + _SLICING_WEIGHT * sliced) < least_cost:
            best, least_cost = Box(*box.tolist()), cost
    return best


def _overlaps(boxes: NDArray[np.int64], box: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray(((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1))
