"""The entry point that MLflow calls to load a model. A copy travels in each model's `code/`."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from bitnas.model.card import GRAPH_FILE
from bitnas.model.classifier import Classifier
from bitnas.model.table import answer_columns


class ImageModel:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row as `bitnas predict` writes it for each image file, given as bytes or in base64."""
        images = model_input["image"].explode()  # MLflow packs {"image": [text, ...]} in one row.
        predictions = self._classifier.predict(map(_content, images))
        if problems := [f"Image {each.error}" for each in predictions if each.error]:
            raise MlflowException.invalid_parameter_value("\n".join(problems))
        classes = self._classifier.card.classes if (params or {}).get("probabilities") else ()
        rows = [
            (each.label, each.probability, each.unfamiliar, *each.probabilities[: len(classes)])
            for each in predictions
        ]
        return pd.DataFrame(rows, columns=answer_columns(classes))


def _content(image: bytes | str) -> bytes:
    """Always bytes: the classifier would take text for a path, on the server's own disk."""
    content = image if isinstance(image, bytes) else str(image).encode()
    try:  # MLflow decodes base64 for some request formats only. No image file is valid base64.
        return base64.b64decode(b"".join(content.splitlines()), validate=True)
    except ValueError:
        return content


def _load_pyfunc(folder: str) -> ImageModel:
    return ImageModel(Classifier(Path(folder, GRAPH_FILE).read_bytes()))
