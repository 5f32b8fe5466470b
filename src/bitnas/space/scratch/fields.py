"""Which bits mean what."""

from collections.abc import Sequence
from typing import Any

from bitnas.space.encoding import Space
from bitnas.space.scratch.design import ScratchDesign


def _count(width: int, least: int = 0) -> tuple[int, ...]:
    """The values of a binary number, with those under the field's minimum raised to it."""
    return tuple(max(least, number) for number in range(2**width))


_TABLE_1: dict[str, Sequence[Any]] = {
    "kernel_size": (3, 5),
    "pool_stride": (1, 2),
    "dropout_layers": _count(2),
    "pool_layers": _count(3),
    "batch_size": (8, 16, 24, 32),
    "filters": _count(6, least=5),
    "conv_layers": _count(4, least=1),
    "neurons": _count(5, least=4),
    "dense_layers": _count(3, least=1),
    "learning_rate": (0.001, 0.01, 0.1, 0.02),
}

_ADDITIONS: dict[str, Sequence[Any]] = {
    "resolution": (32, 48, 64, 128),
    "aspect": ("square", "kept"),
    "stem_stride": (1, 2),
    "augmentation": ("none", "shift", "rotate", "mirror"),
    "normalisation": ("dataset", "image"),
    "residual": (False, True),
    "widening": (1.0, 1.26, 2.0, 1.5),
    "head": ("flatten", "average", "max", "both"),
    "weight_decay": (0.01, 0.2),
    "label_smoothing": (0.0, 0.1),
    "length": (0.5, 1.0, 4.0, 2.0),
}


PAPER_SPACE = Space(ScratchDesign, _TABLE_1)
EXTENDED_SPACE = Space(
    ScratchDesign, _TABLE_1 | _ADDITIONS, fixed={"optimiser": "muon", "filter_multiple": 8}
)
