"""Whether an image is like the training images: how much of its features their main axes miss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from bitnas.model.calibration import Labels
from bitnas.space import View

Floats = NDArray[np.float32]

_MOST_AXES = 64
# With this many images for each axis, and outliers left out, no axis stands for one image.
_IMAGES_AN_AXIS = 6
_OUTLIERS = 0.02
_FITTING_IMAGES = 800
_FOLDS = 4
_FALSE_ALARMS = 0.015
_TYPICAL = 0.8  # the quantile by which classes' spreads are compared
# Defects vary more than the few that were seen, and a flag would draw attention from them.
_POSITIVE_LENIENCY = 1.25
_LEAST_OF_A_CLASS = 10
_BLANK_LEVELS = 8.0  # between an image's darkest and lightest pixel
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Subspace:
    view: View
    mean: Floats
    scale: Floats
    axes: Floats  # [features, axes]

    def residuals(self, features: NDArray[np.floating[Any]]) -> Floats:
        parts = []
        for rows in np.array_split(features, 1 + len(features) // _ROWS_AT_ONCE):
            standard = (_seen(rows, self.view) - self.mean) * self.scale
            parts.append(np.square(standard).sum(1) - np.square(standard @ self.axes).sum(1))
        return np.concatenate(parts)


@dataclass(frozen=True)
class Familiarity:
    """Unfamiliar images are blank, or have a product of residuals over their class's limit."""

    member: int  # of the ensemble, whose features are read
    subspaces: list[Subspace]
    limits: Floats  # for each class; they are averaged by the predicted probabilities
    blank_below: float  # grey levels


def fit_familiarity(
    member: int,
    features: NDArray[np.floating[Any]],
    views: list[View],
    labels: Labels,
    groups: NDArray[np.integer[Any]],
    classes: int,
    images: NDArray[np.uint8],
) -> tuple[Familiarity, Floats]:
    """Also returns each row's residual over its limit. `images` is a sample of the training ones.

    Limits come from residuals on groups that were held out, since new images are new groups.
    """
    _, groups = np.unique(groups, return_inverse=True)
    folds = (groups if groups.max() else np.arange(len(groups))) % _FOLDS
    residuals = np.empty(len(labels), np.float32)
    for fold in np.unique(folds):
        held_out = folds == fold
        fitted = [_fit(features, np.flatnonzero(~held_out), view) for view in views]
        residuals[held_out] = np.prod([each.residuals(features[held_out]) for each in fitted], 0)

    spreads = np.full(classes, np.quantile(residuals, _TYPICAL) + 1e-6)
    for label in np.flatnonzero(np.bincount(labels) >= _LEAST_OF_A_CLASS):
        spreads[label] = np.quantile(residuals[labels == label], _TYPICAL) + 1e-6
    limits = spreads * np.quantile(residuals / spreads[labels], 1 - _FALSE_ALARMS, method="higher")
    if classes == 2:
        limits[1] = _POSITIVE_LENIENCY * limits.max()
    limits = (limits + 1e-6).astype(np.float32)

    contrasts = np.ptp(
        images.reshape(len(images), -1, images.shape[-1]).swapaxes(1, 2).copy(), axis=2
    ).max(1)
    blank_below = min(_BLANK_LEVELS, float(np.quantile(contrasts, _FALSE_ALARMS)) / 2)
    subspaces = [_fit(features, np.arange(len(labels)), view) for view in views]
    return Familiarity(member, subspaces, limits, blank_below), residuals / limits[labels]


def _seen(features: NDArray[np.floating[Any]], view: View) -> Floats:
    values = features[:, view.columns].astype(np.float32)
    if view.direction_only:
        values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-6
    return values


def _fit(features: NDArray[np.floating[Any]], rows: NDArray[np.intp], view: View) -> Subspace:
    sample = _seen(features[rows[:: -(-len(rows) // _FITTING_IMAGES)]], view)
    spread = sample.std(0)
    scale = (1 / (spread + 0.1 * spread.mean() + 1e-6)).astype(np.float32)
    distances = np.square((sample - sample.mean(0)) * scale).sum(1)
    sample = sample[distances <= np.quantile(distances, 1 - _OUTLIERS)]
    mean = sample.mean(0)
    standard = (sample - mean) * scale
    count = min(_MOST_AXES, len(sample) // _IMAGES_AN_AXIS, len(mean) // 4)
    if not count:
        return Subspace(view, mean, scale, np.zeros((len(mean), 1), np.float32))
    top = [len(sample) - count, len(sample) - 1]
    variances, directions = eigh(standard @ standard.T, subset_by_index=top)
    strong = variances > 1e-4 * variances[-1]
    axes = standard.T @ (directions * strong / np.sqrt(np.where(strong, variances, 1)))
    return Subspace(view, mean, scale, axes.astype(np.float32))
