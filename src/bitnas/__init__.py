"""Finds, trains, tests and registers an image classifier."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bitnas.errors import BitnasError, UserError

if TYPE_CHECKING:
    from bitnas.coordinator.estimator import ImageClassifier
    from bitnas.coordinator.evaluation import evaluate
    from bitnas.coordinator.inspection import inspect
    from bitnas.coordinator.promotion import promote
    from bitnas.coordinator.review import review
    from bitnas.coordinator.search import search
    from bitnas.tracking.loading import load

__all__ = [
    "BitnasError",
    "ImageClassifier",
    "UserError",
    "evaluate",
    "inspect",
    "load",
    "promote",
    "review",
    "search",
]

# MLflow and DVC report usage unless told not to; child processes inherit the refusal.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DVC_NO_ANALYTICS", "true")

# Loaded on first use, so that `bitnas --help` and `bitnas.samplers` stay light.
_HOMES = {
    "ImageClassifier": "bitnas.coordinator.estimator",
    "inspect": "bitnas.coordinator.inspection",
    "search": "bitnas.coordinator.search",
    "evaluate": "bitnas.coordinator.evaluation",
    "promote": "bitnas.coordinator.promotion",
    "review": "bitnas.coordinator.review",
    "load": "bitnas.tracking.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bitnas' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
