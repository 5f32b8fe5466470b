"""Bit strings to designs and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bitnas.space.family import Design

Bits = Mapping[str, int]


def _bit_names(name: str, values: Sequence[Any]) -> list[str]:
    return [f"{name}_{place}" for place in range(len(values).bit_length() - 1)]


@dataclass(frozen=True)
class Space:
    """Each field's values, indexed by its bits with the most significant (`_0`) first."""

    design: type[Design]
    fields: Mapping[str, Sequence[Any]]
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @property
    def bit_names(self) -> list[str]:
        return [bit for name, values in self.fields.items() for bit in _bit_names(name, values)]

    def fixing(self, values: Mapping[str, Any]) -> "Space":
        """This space without the bits of the given fields."""
        free = {name: choices for name, choices in self.fields.items() if name not in values}
        return Space(self.design, free, {**self.fixed, **values})

    def decode(self, bits: Bits) -> Design:
        chosen = {
            name: values[int("".join(str(bits[bit]) for bit in _bit_names(name, values)), 2)]
            for name, values in self.fields.items()
        }
        return self.design(**chosen, **self.fixed)

    def encode(self, design: Design) -> dict[str, int]:
        bits: dict[str, int] = {}
        for name, values in self.fields.items():
            names = _bit_names(name, values)
            digits = format(values.index(getattr(design, name)), f"0{len(names)}b")
            bits.update(zip(names, map(int, digits), strict=True))
        return bits
