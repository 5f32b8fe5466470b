"""The entry point that MLflow calls to load a model. A copy travels in each model's `code/`."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from bitnas.model.card import GRAPH_FILE
from bitnas.model.classifier import Classifier


class ImageModel:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """One row of label and probability for each image file, given as bytes or in base64."""
        predictions = self._classifier.predict(map(_content, model_input.iloc[:, 0]))
        if problems := [f"Image {each.error}" for each in predictions if each.error]:
            raise MlflowException.invalid_parameter_value("\n".join(problems))
        rows = [(each.label, each.probability) for each in predictions]
        return pd.DataFrame(rows, columns=["label", "probability"], index=model_input.index)


def _content(image: bytes | str) -> bytes:
    # Text is always base64, never a path: a request must not reach the server's files.
    try:
        return image if isinstance(image, bytes) else base64.b64decode(image)
    except (TypeError, ValueError):
        raise MlflowException.invalid_parameter_value(
            "Give each image as the bytes of its file, or as those bytes in base64."
        ) from None


def _load_pyfunc(folder: str) -> ImageModel:
    return ImageModel(Classifier(Path(folder, GRAPH_FILE).read_bytes()))
