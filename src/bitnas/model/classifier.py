"""The shipped classifier: raw images in, labels and probabilities out."""

import os
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bitnas.errors import UserError
from bitnas.images.preprocessing import ImageError, preprocess
from bitnas.model.card import ModelCard
from bitnas.model.inputs import Inputs, NamedInput, named_inputs
from bitnas.model.runtime import open_session
from bitnas.storage import write_whole
from bitnas.threads import map_in_threads


@dataclass(frozen=True)
class Prediction:
    """A label and a probability, or else why the image has neither."""

    image: str
    label: str | None
    probability: float | None  # of the positive class or, with more than two, of the label
    error: str | None = None
    unfamiliar: bool | None = None  # unlike the training images; None if the model cannot tell
    probabilities: tuple[float, ...] = field(default=(), repr=False)  # one for each class


class Classifier:
    """Runs an ONNX graph that carries a model card. Safe to share between threads."""

    def __init__(
        self, graph: bytes | Path, name: str | None = None, version: int | None = None
    ) -> None:
        """`name` and `version` are the registry's. An exported graph brings its own.

        A path loads sooner and in less memory, but `graph` and `export` read the file again.
        """
        self._stored = graph
        self._session = open_session(graph)
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.card = ModelCard.from_metadata(metadata)
        self._exported_as = metadata.get("model"), metadata.get("version", "")
        if name is None and metadata.get("version", "").isdecimal():
            name, version = metadata.get("model"), int(metadata["version"])
        self.name, self.version = name, version
        flags = any(output.name == "unfamiliar" for output in self._session.get_outputs())
        self._outputs = ["probability", "unfamiliar"] if flags else ["probability"]

    @property
    def graph(self) -> bytes:
        """The ONNX model as it was registered, before `export` added its name."""
        stored = self._stored.read_bytes() if isinstance(self._stored, Path) else self._stored
        return stored.removesuffix(_name_tag(*self._exported_as))

    @property
    def classes_(self) -> NDArray[np.str_]:
        """The class of each column of `predict_proba`."""
        return np.array(self.card.classes)

    def predict(self, inputs: Inputs, *, threshold: float | None = None) -> list[Prediction]:
        """Classify paths, bytes, PIL images, arrays or tensors: one, a list, or a DataFrame's.

        `threshold` stands in for the model's own in this call.
        """
        return list(self.stream(inputs, threshold=threshold))

    def predict_proba(self, inputs: Inputs) -> NDArray[np.float32]:
        """Each class's probability, [N, classes]. Raises `UserError` on an unreadable image."""
        rows = []
        for each in self.stream(inputs):
            if each.error:
                raise UserError(each.error)
            rows.append(each.probabilities)
        return np.array(rows, np.float32).reshape(-1, len(self.card.classes))

    def stream(self, inputs: Inputs, *, threshold: float | None = None) -> Iterator[Prediction]:
        """As `predict`, but yields each prediction as soon as it is made."""
        model = self if threshold is None else self._at_threshold(threshold)
        return map_in_threads(model._predict_input, named_inputs(inputs))

    def classify(self, content: bytes, name: str = "") -> Prediction:
        """The prediction for one image file's bytes. Raises `ImageError`."""
        output, *flag = self._run(preprocess(content, self.card.preprocessing))
        return Prediction(
            name,
            self.card.label(output[0]),
            float(output.max()),
            unfamiliar=bool(flag[0][0]) if flag else None,
            probabilities=tuple(self.card.task.by_class(output)[0].tolist()),
        )

    def probabilities(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The graph's output for preprocessed images, [N, H, W, C]: see `Task` for its shape."""
        shape = () if self.card.task.binary else (len(self.card.classes),)
        outputs = map_in_threads(lambda image: self._run(image)[0][0], images)
        return np.fromiter(outputs, np.dtype((np.float32, shape)))

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write the whole model as one ONNX file."""
        path = Path(file)
        if path.suffix != ".onnx":
            raise UserError(f"Cannot export to {path}: the file's name must end in .onnx.")
        try:
            write_whole(path, self.graph + _name_tag(self.name, str(self.version)))
        except OSError as error:
            raise UserError(f"Cannot export to {path}: {error.strerror}.") from None

    def _at_threshold(self, threshold: float) -> Self:
        if not self.card.task.binary:
            raise UserError(
                f"A threshold needs a positive class, and this model has {len(self.card.classes)} "
                "classes. `--probabilities` or `predict_proba` gives each one's probability."
            )
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold must be from 0 to 1, not {threshold}.")
        moved = copy(self)
        moved.card = replace(self.card, threshold=threshold)
        return moved

    def _predict_input(self, source: NamedInput) -> Prediction:
        try:
            return self.classify(source.read(), source.name)
        except ImageError as error:
            return Prediction(source.name, None, None, f"{source.name} {error}.")
        except UserError as error:  # A whole input could not be listed, and the message names it.
            return Prediction(source.name, None, None, str(error))

    def _run(self, image: NDArray[np.uint8]) -> list[NDArray[Any]]:
        # ONNX Runtime picks its kernels, and so its rounding, by batch size and thread count.
        # One image on one thread gives the same answer in a search, `predict` and `serve`.
        return list(self._session.run(self._outputs, {"image": image[None]}))


def _name_tag(name: str | None, version: str) -> bytes:
    """Metadata to append to a graph: protobuf reads two messages in a row as one."""
    if name is None:
        return b""
    import onnx  # Only writers need it.

    tag = onnx.ModelProto()
    onnx.helper.set_model_props(tag, {"model": name, "version": version})
    return bytes(tag.SerializeToString())
