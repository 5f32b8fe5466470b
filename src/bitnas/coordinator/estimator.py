"""`bitnas.ImageClassifier`."""

from html import escape
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import estimator_html_repr
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bitnas.coordinator.search import search
from bitnas.data.sources.samples import fold
from bitnas.data.sources.sheets import clean_cell
from bitnas.errors import UserError
from bitnas.model.classifier import Classifier
from bitnas.tracking.loading import load


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A search as a scikit-learn estimator. Each `fit` registers a version of `name`.

    The parameters are the options of `bitnas search`. Unlike it, `fit` trains on every image
    unless `test_fraction` is set. Of two classes, `positive` is the second by default.

        model = bitnas.ImageClassifier(time="1m").fit(paths, labels, groups=patients)
        model.predict(["new.jpeg"])

    After `fit`, `result_` is the search's result and `model_` is what `bitnas.load` gives.
    """

    def __init__(
        self,
        *,
        time: str | float | None = None,
        trials: int | None = None,
        name: str = "image-classifier",
        positive: Any = None,
        min_recall: float | None = None,
        test_fraction: float = 0,
        pretrained: str | None = None,
        max_params: int | None = None,
        max_latency: str | float | None = None,
        image_size: int | None = None,
        epochs: int | None = None,
        sampler: str | None = None,
        seed: int = 0,
        workers: int | None = None,
        device: str | None = None,
    ) -> None:
        self.time = time
        self.trials = trials
        self.name = name
        self.positive = positive
        self.min_recall = min_recall
        self.test_fraction = test_fraction
        self.pretrained = pretrained
        self.max_params = max_params
        self.max_latency = max_latency
        self.image_size = image_size
        self.epochs = epochs
        self.sampler = sampler
        self.seed = seed
        self.workers = workers
        self.device = device

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`X` holds paths, PIL images, arrays or tensors. Each of `groups` is kept in one fold."""
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        names = [clean_cell(label) for label in classes]
        if len(set(map(fold, names))) < len(names):
            raise UserError("Some classes differ only in case or spacing. Give each one name.")
        options = self.get_params()
        if len(names) == 2:
            options["positive"] = names[1] if self.positive is None else clean_cell(self.positive)
        elif self.positive is not None:
            raise UserError(f"`positive` needs two classes, and there are {len(names)}.")
        self.result_ = search(X, labels=np.array(names)[indices], groups=groups, **options)
        self.model_ = load(f"{self.result_.name}/{self.result_.version}")
        self.classes_ = classes
        self._names = names
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Of two classes, by the model's threshold, which need not be 0.5."""
        check_is_fitted(self)
        card, probabilities = self.model_.card, self.model_.predict_proba(X)
        outputs = probabilities[:, 1] if card.task.binary else probabilities
        return np.asarray(
            self.classes_[self._positions()[card.task.decide(outputs, card.threshold)]]
        )

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Calibrated probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        found = self.model_.predict_proba(X)[:, np.argsort(self._positions())].astype(float)
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def summary(self) -> str:
        """What the search found, as a notebook shows it."""
        check_is_fitted(self)
        result = self.result_
        scores = result.evaluation.lines() if result.evaluation else []
        return "\n".join(
            [
                f"{result.name} version {result.version}: {len(result.classes)} classes, "
                f"{result.parameters:,} parameters. Trials: {result.trials:,}.",
                f"Validation F1 {result.validation_f1:.3f}, which is optimistic. "
                + ("On the test images:" if scores else "No image was held out for a test."),
                *scores,
                f"Report: {result.report}",
            ]
        )

    def _positions(self) -> NDArray[np.intp]:
        """Where each of the model's classes is in `classes_`."""
        position = {fold(name): at for at, name in enumerate(self._names)}
        return np.array([position[fold(name)] for name in self.model_.card.classes])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        summary = [self.summary()] if hasattr(self, "result_") else []
        return {"text/plain": "\n".join([repr(self), *summary]), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        summary = f"<pre>{escape(self.summary())}</pre>" if hasattr(self, "result_") else ""
        return str(estimator_html_repr(self)) + summary

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    # joblib copies estimators between processes, and ONNX Runtime's sessions cannot be copied.
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if model := state.get("model_"):
            state["model_"] = model.graph, model.name, model.version
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self.model_ = Classifier(*state["model_"])
