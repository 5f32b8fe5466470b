"""What travels with a network so that it can be used: preprocessing, class names, threshold."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bitnas.errors import UserError
from bitnas.images.preprocessing import RESIZE_RULE, Preprocessing
from bitnas.model.task import Task

GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "weights.safetensors"
FORMAT_VERSION = 2  # Format 1 has two classes, and such models still get it.
_METADATA_KEY = "bitnas"


@dataclass(frozen=True)
class ModelCard:
    classes: tuple[str, ...]  # of two: negative, positive
    preprocessing: Preprocessing
    threshold: float  # unused with more than two classes
    min_recall: float | None = None  # what the threshold was set for

    @property
    def task(self) -> Task:
        return Task(tuple(self.classes))

    def label(self, probability: ArrayLike) -> str:
        """The class that one image's output stands for."""
        return self.classes[int(self.task.decide(np.asarray(probability)[None], self.threshold)[0])]

    def to_json(self) -> str:
        return json.dumps(
            {
                "format": 1 if self.task.binary else FORMAT_VERSION,
                "classes": self.classes,
                "threshold": float(self.threshold),
                **({"min_recall": self.min_recall} if self.min_recall else {}),
                **asdict(self.preprocessing),
                "resize": RESIZE_RULE,
            }
        )

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """Read the card that `stamp` wrote."""
        if _METADATA_KEY not in metadata:
            raise UserError("This ONNX file is not a bitnas model. `bitnas export` writes one.")
        card = json.loads(metadata[_METADATA_KEY], object_hook=_with_tuples)
        if card["format"] > FORMAT_VERSION:
            raise UserError(
                f"This model has format {card['format']}, and this bitnas reads up to "
                f"{FORMAT_VERSION}. Upgrade bitnas to use it."
            )
        rule = Preprocessing.from_record(card)
        return cls(card["classes"], rule, card["threshold"], card.get("min_recall"))


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in record.items()}


def stamp(graph: bytes, card: ModelCard) -> bytes:
    """The ONNX graph with the card as its metadata: the whole of an exported model."""
    import onnx  # Only writers need it.

    model = onnx.load_model_from_string(graph)
    onnx.helper.set_model_props(model, {_METADATA_KEY: card.to_json()})
    return bytes(model.SerializeToString())
