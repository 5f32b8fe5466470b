from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import bitnas

pytestmark = pytest.mark.usefixtures("search")


def shades(levels):
    """Noisy images, each of about one grey level."""
    noise = np.random.default_rng(0).integers(0, 40, (len(levels), 12, 12))
    return (noise + np.array(levels)[:, None, None]).astype(np.uint8)


def test_it_is_scored_by_cross_validation_with_the_first_class_as_positive():
    labels = np.array([True, False] * 40)
    estimator = bitnas.ImageClassifier(trials=1, epochs=15, positive=False)
    with pytest.raises(NotFittedError):
        clone(estimator).predict(shades([0]))
    halves = [(np.arange(60), np.arange(60, 80))]
    scores = cross_val_score(estimator, shades(labels * 200), labels, cv=halves, scoring="roc_auc")
    assert scores.tolist() == [1]


def test_its_classes_keep_their_type_and_order_and_evaluate_reads_memory():
    labels = np.array(["a10", "a9", "b<i>"] * 30)
    images, paths = shades([0, 100, 200] * 30), [f"{n}.png" for n in range(75)]
    for path, image in zip(paths, images, strict=False):
        Image.fromarray(image).save(path)
    fitted = bitnas.ImageClassifier(trials=1, epochs=15, test_fraction=0.2).fit(
        pd.DataFrame({"path": paths}), labels[:75], groups=np.arange(75) // 3
    )
    assert (fitted.classes_.tolist(), fitted.result_.classes[0]) == (["a10", "a9", "b<i>"], "a9")
    copy = deepcopy(fitted)
    probabilities, predicted = copy.predict_proba(images[75:]), copy.predict(images[75:])
    assert predicted.tolist() == fitted.classes_[probabilities.argmax(axis=1)].tolist()
    assert predicted.tolist() == [each.label for each in fitted.model_.predict(images[75:])]
    scored = bitnas.evaluate("image-classifier", images, labels=labels)
    assert scored.left_out == 60
    assert Path(fitted.result_.report).name in fitted._repr_html_()
    assert "image-classifier version 1" in fitted._repr_mimebundle_()["text/html"]
