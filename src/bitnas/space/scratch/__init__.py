"""The paper's CNN, trained from scratch."""

from bitnas.space.scratch.design import ScratchDesign
from bitnas.space.scratch.fields import EXTENDED_SPACE, PAPER_SPACE
from bitnas.space.scratch.layout import Layer, Layout, lay_out
from bitnas.space.scratch.starts import STARTS

__all__ = ["EXTENDED_SPACE", "PAPER_SPACE", "STARTS", "Layer", "Layout", "ScratchDesign", "lay_out"]
