"""The shipped classifier: raw images in, labels and probabilities out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitnas.errors import UserError
from bitnas.images.preprocessing import ImageError, preprocess
from bitnas.model.card import ModelCard
from bitnas.model.inputs import Inputs, NamedInput, named_inputs
from bitnas.storage import write_whole
from bitnas.threads import map_in_threads


@dataclass(frozen=True)
class Prediction:
    """A label and the probability of the positive class, or else why the image has neither."""

    image: str
    label: str | None
    probability: float | None
    error: str | None = None


class Classifier:
    """Runs an ONNX graph that carries a model card. Safe to share between threads."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph
        self._session = _open_session(graph)
        self.card = ModelCard.from_metadata(self._session.get_modelmeta().custom_metadata_map)

    def predict(self, inputs: Inputs) -> list[Prediction]:
        """Classify files, folders, zips, bytes, PIL images or arrays: one, or several in a list."""
        return list(self.stream(inputs))

    def stream(self, inputs: Inputs) -> Iterator[Prediction]:
        """As `predict`, but yields each prediction as soon as it is made."""
        return map_in_threads(self._predict_input, named_inputs(inputs))

    def classify(self, content: bytes) -> tuple[str, float]:
        """The label and probability of one image file's bytes. Raises `ImageError`."""
        probability = self._probability(preprocess(content, self.card.preprocessing))
        return self.card.label(probability), probability

    def probabilities(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The probability of the positive class for preprocessed images, [N, H, W, C]."""
        return np.fromiter(map_in_threads(self._probability, images), np.float32)

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write the whole model as one ONNX file."""
        path = Path(file)
        if path.suffix != ".onnx":
            raise UserError(f"Cannot export to {path}: the file's name must end in .onnx.")
        try:
            write_whole(path, self.graph)
        except OSError as error:
            raise UserError(f"Cannot export to {path}: {error.strerror}.") from None

    def _predict_input(self, source: NamedInput) -> Prediction:
        try:
            return Prediction(source.name, *self.classify(source.read()))
        except ImageError as error:
            return Prediction(source.name, None, None, f"{source.name} {error}.")
        except UserError as error:  # A whole input could not be listed, and the message names it.
            return Prediction(source.name, None, None, str(error))

    def _probability(self, image: NDArray[np.uint8]) -> float:
        # ONNX Runtime picks its kernels, and so its rounding, by batch size and thread count.
        # One image on one thread gives the same answer in a search, `predict` and `serve`.
        (probability,) = self._session.run(["probability"], {"image": image[None]})
        return float(probability[0])


def _open_session(graph: bytes) -> Any:
    # ONNX Runtime reports usage to Microsoft unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller had loaded it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        cause = str(error).rpartition(" : ")[2]  # without the error codes
        raise UserError(f"The model is damaged, or is not an ONNX file. {cause}") from None
