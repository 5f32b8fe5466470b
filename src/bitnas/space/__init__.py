"""Bits to a design and its cost. `family` is the interface that each family meets."""

from bitnas.space.encoding import Bits, Space
from bitnas.space.family import (
    Cost,
    Design,
    Family,
    Headed,
    Shape,
    Signature,
    Source,
    View,
    shrink,
    total_cost,
)
from bitnas.space.pretrained import PretrainedDesign
from bitnas.space.scratch import ScratchDesign

# What a stored design may be. Their fields tell them apart.
StoredDesign = ScratchDesign | PretrainedDesign

__all__ = [
    "Bits",
    "Cost",
    "Design",
    "Family",
    "Headed",
    "Shape",
    "Signature",
    "Source",
    "Space",
    "StoredDesign",
    "View",
    "shrink",
    "total_cost",
]
