"""Which bits mean what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bitnas.space.design import Design

Bits = Mapping[str, int]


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


def _bit_names(name: str, values: Sequence[Any]) -> list[str]:
    return [f"{name}_{place}" for place in range(len(values).bit_length() - 1)]


@dataclass(frozen=True)
class Space:
    """Each field's values, indexed by its bits with the most significant (`_0`) first."""

    fields: Mapping[str, Sequence[Any]]
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @property
    def bit_names(self) -> list[str]:
        return [bit for name, values in self.fields.items() for bit in _bit_names(name, values)]

    def fixing(self, values: Mapping[str, Any]) -> "Space":
        """This space without the bits of the given fields."""
        free = {name: choices for name, choices in self.fields.items() if name not in values}
        return Space(free, {**self.fixed, **values})

    def decode(self, bits: Bits) -> Design:
        chosen = {
            name: values[int("".join(str(bits[bit]) for bit in _bit_names(name, values)), 2)]
            for name, values in self.fields.items()
        }
        return Design(**chosen, **self.fixed)

    def encode(self, design: Design) -> dict[str, int]:
        bits: dict[str, int] = {}
        for name, values in self.fields.items():
            names = _bit_names(name, values)
            digits = format(values.index(getattr(design, name)), f"0{len(names)}b")
            bits.update(zip(names, map(int, digits), strict=True))
        return bits


PAPER_SPACE = Space(_TABLE_1)
EXTENDED_SPACE = Space(_TABLE_1 | _ADDITIONS, fixed={"optimiser": "muon", "filter_multiple": 8})
