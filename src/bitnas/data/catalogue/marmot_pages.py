"""Marmot's pages: a rendered image, and XML that boxes its regions in PDF coordinates."""

import io
import re
import struct
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil, floor
from typing import NamedTuple
from xml.etree import ElementTree

from PIL import Image

from bitnas.data.sources.files import ImageFile
from bitnas.images.picture import ImageError

_MIN_SIDE = 4
# The pages' text holds control characters and mixed encodings, and only the boxes are needed.
_UNPARSABLE = re.compile(rb"[^\t\n\r -~]|&#\w+;")
_DAMAGE = (ImageError, OSError, ValueError, ArithmeticError, struct.error, ElementTree.ParseError)


class Box(NamedTuple):
    """In pixels, from the top left; right and bottom are excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top


@dataclass(frozen=True)
class Page:
    path: re.Match[str]
    image_file: ImageFile
    regions: list[tuple[str, Box]]

    @property
    def document(self) -> str:
        return self.path["page"].rsplit("_", 1)[0]

    def boxes(self, *kinds: str) -> list[Box]:
        return [box for kind, box in self.regions if kind in kinds]

    def image(self) -> Image.Image:
        return _decode(self.image_file)


def read_pages(
    files: list[ImageFile], truth_pattern: str, image_name: Callable[[re.Match[str]], str]
) -> Iterator[Page]:
    """The pages whose XML's path matches. A damaged page is named and left out.

    Failing instead would put the whole dataset out of reach for one of the publisher's slips.
    """
    by_name = {file.name.lower(): file for file in files}
    for file in files:
        if not (path := re.fullmatch(truth_pattern, file.name, re.IGNORECASE)):
            continue
        try:
            if not (image_file := by_name.get(image_name(path).lower())):
                raise ValueError("it has no image")
            regions = _regions(file.read(), _decode(image_file).size)
        except _DAMAGE as error:
            print(f"Left out {file.name}: {error}", file=sys.stderr)
        else:
            yield Page(path, image_file, regions)


def cut(image: Image.Image, box: Box) -> bytes:
    png = io.BytesIO()
    image.crop(box).save(png, "PNG")
    return png.getvalue()


def _decode(file: ImageFile) -> Image.Image:
    # Grey, or the few coloured figures would triple the size of every patch.
    return Image.open(io.BytesIO(file.read())).convert("L")


def _regions(xml: bytes, size: tuple[int, int]) -> list[tuple[str, Box]]:
    root = ElementTree.fromstring(_UNPARSABLE.sub(b"", xml).decode())
    left, top, right, bottom = _points(root.get("CropBox") or root.get("BBox", ""))
    width, height = size

    def in_pixels(element: ElementTree.Element) -> Box:
        x1, y1, x2, y2 = _points(element.attrib["BBox"])
        xs = [width * _clip((x - left) / (right - left)) for x in (x1, x2)]
        ys = [height * _clip((top - y) / (top - bottom)) for y in (y1, y2)]
        # Rounded outwards, to keep the rules around a table.
        return Box(floor(min(xs)), floor(min(ys)), ceil(max(xs)), ceil(max(ys)))

    regions = [
        (element.get("Label", element.tag), in_pixels(element))
        for element in root.iterfind(".//*[@BBox]")
        if element.tag in ("Composite", "IsolatedFormula", "EmbeddedFormula")
    ]
    return [(kind, box) for kind, box in regions if min(box.size) >= _MIN_SIDE]


def _points(box: str) -> tuple[float, ...]:
    """Left, top, right and bottom from the bottom left, each a big-endian double in hex."""
    return struct.unpack(">4d", bytes.fromhex(box))


def _clip(share: float) -> float:
    return min(max(share, 0.0), 1.0)
