"""Bits to a design and back, the design's layers, and their cost."""

from bitnas.space.cost import seconds_per_image, shrink
from bitnas.space.design import Design, Shape
from bitnas.space.encoding import EXTENDED_SPACE, PAPER_SPACE, Bits, Space
from bitnas.space.layout import Layer, Layout, lay_out

__all__ = [
    "EXTENDED_SPACE",
    "PAPER_SPACE",
    "Bits",
    "Design",
    "Layer",
    "Layout",
    "Shape",
    "Space",
    "lay_out",
    "seconds_per_image",
    "shrink",
]
