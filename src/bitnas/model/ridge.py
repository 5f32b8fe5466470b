"""A linear head on frozen features, in closed form, with a held-out prediction for every image.

Each block of features is standardised, and counts by its weight whatever its width.
Ridge regression fits one-hot targets.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from bitnas.model.blend import log_losses, log_odds
from bitnas.model.calibration import Calibration, Labels, Logits

Floats = NDArray[np.float32]

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)  # An image's features have length 1.
_FIRST_PENALTY = 0.3
# Above this, a matrix of images by images costs more than one of features by features.
MOST_IN_KERNEL = 4000
_PRIMAL_FOLDS = 4
_ROWS_AT_ONCE = 2048
# Of the block's mean spread. Else a channel that hardly moves would have its rounding blown up.
_SPREAD_FLOOR = 0.1
# A prediction of a 0/1 target times this is near a logit, so calibration has little to correct.
_TO_LOGITS = 8.0


@dataclass(frozen=True)
class Head:
    """logits = (features - mean) * scale @ weight.T + bias"""

    mean: Floats
    scale: Floats
    weight: Floats
    bias: Floats
    penalty: float
    logits: Logits  # of each image, from a fit without its group

    def weights(self) -> dict[str, Floats]:
        """Under the names that a headed network gives them."""
        return {
            "centre": self.mean,
            "scale": self.scale,
            "head.weight": self.weight,
            "head.bias": self.bias,
        }


class _Fit(NamedTuple):
    held_out: Floats  # [images, outputs]
    coefficients: Callable[[], Floats]  # [features + 1, outputs]


def fit_head(
    features: NDArray[np.floating[Any]],
    blocks: Sequence[tuple[slice, float]],
    labels: Labels,
    outputs: int,
    groups: NDArray[np.integer[Any]],
    penalty: float | None = None,
) -> Head:
    """Without a `penalty`, the one with the lowest held-out log loss is found."""
    mean, scale = _standardisation(features, blocks)

    def inputs(rows: NDArray[np.intp] | slice) -> Floats:
        chosen = features[rows]
        # The constant keeps centred features from giving away a held-out label.
        parts = [*(chosen[:, block] for block, _ in blocks), np.ones((len(chosen), 1))]
        matrix: Floats = np.concatenate(parts, axis=1, dtype=np.float32)
        matrix[:, :-1] -= mean
        matrix[:, :-1] *= scale
        return matrix

    classes = np.arange(outputs) if outputs > 1 else np.array([1])
    targets = (_TO_LOGITS * ((labels[:, None] == classes) - 1 / max(outputs, 2))).astype(np.float32)
    form = _dual if len(labels) <= max(MOST_IN_KERNEL, len(mean)) else _primal
    solve = form(inputs, targets, np.unique(groups, return_inverse=True)[1])

    def attempt(penalty: float) -> tuple[float, float, Calibration, _Fit]:
        fit = solve(penalty)
        logits = fit.held_out[:, 0] if outputs == 1 else fit.held_out
        calibration = Calibration.fit(logits, labels)
        loss = float(log_losses(calibration.applied(logits), labels).mean())
        return loss, penalty, calibration, fit

    best = attempt(penalty or _FIRST_PENALTY)
    if penalty is None:
        start = PENALTIES.index(_FIRST_PENALTY)
        for direction in (PENALTIES[start - 1 :: -1], PENALTIES[start + 1 :]):
            for other in direction if best[1] == _FIRST_PENALTY else ():
                if (tried := attempt(other))[0] >= best[0]:
                    break
                best = tried
    _, penalty, calibration, fit = best
    # Calibrated for classes that are equally common, as a trained network's logits are.
    shift = (np.asarray(calibration.bias) - log_odds(labels, outputs)).astype(np.float32)
    coefficients = calibration.scale * fit.coefficients().T
    logits = calibration.scale * fit.held_out + shift
    return Head(
        mean,
        scale,
        np.ascontiguousarray(coefficients[:, :-1]),
        coefficients[:, -1] + shift,
        penalty,
        logits[:, 0] if outputs == 1 else logits,
    )


def _standardisation(
    features: NDArray[np.floating[Any]], blocks: Sequence[tuple[slice, float]]
) -> tuple[Floats, Floats]:
    sample = features[:: -(-len(features) // MOST_IN_KERNEL)]
    means, scales = [], []
    total = sum(weight for _, weight in blocks)
    for block, weight in blocks:
        values = sample[:, block].astype(np.float32)
        means.append(values.mean(0))
        spread = values.std(0)
        spread += _SPREAD_FLOOR * spread.mean() + 1e-6
        scales.append(1 / (spread * np.sqrt(len(spread) * total / weight, dtype=np.float32)))
    return np.concatenate(means), np.concatenate(scales)


def _dual(
    inputs: Callable[[slice], Floats], targets: Floats, groups: NDArray[np.intp]
) -> Callable[[float], _Fit]:
    """One inverse gives what a fit without each group would predict for it."""
    matrix = inputs(slice(None))
    kernel = blas.ssyrk(1.0, matrix.T, trans=1)  # only the upper triangle
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    by_size = [order[sizes[groups[order]] == size].reshape(-1, size) for size in np.unique(sizes)]

    def solve(penalty: float) -> _Fit:
        penalised = kernel.copy(order="F")
        penalised[np.diag_indices_from(kernel)] += penalty
        factor = cho_factor(penalised, overwrite_a=True, check_finite=False)
        duals = cho_solve(factor, targets, check_finite=False)
        inverse = lapack.spotri(factor[0], overwrite_c=True)[0]
        held_out = targets.copy()
        for rows in by_size:
            one, other = rows[:, :, None], rows[:, None, :]
            within = inverse[np.minimum(one, other), np.maximum(one, other)]
            held_out[rows] -= np.linalg.solve(within, duals[rows])
        return _Fit(held_out, lambda: matrix.T @ duals)

    return solve


def _primal(
    inputs: Callable[[NDArray[np.intp]], Floats], targets: Floats, groups: NDArray[np.intp]
) -> Callable[[float], _Fit]:
    """For many images: folds of whole groups, read a few rows at a time."""
    folds = [np.flatnonzero(groups % _PRIMAL_FOLDS == fold) for fold in range(_PRIMAL_FOLDS)]
    pieces = [np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE) for rows in folds]
    grams, moments = [], []
    width = inputs(folds[0][:0]).shape[1]
    for fold in pieces:
        gram, moment = (np.zeros((width, n), np.float32) for n in (width, targets.shape[1]))
        for rows in fold:
            matrix = inputs(rows)
            gram += matrix.T @ matrix
            moment += matrix.T @ targets[rows]
        grams.append(gram)
        moments.append(moment)

    def coefficients(penalty: float, without: int | None) -> Floats:
        gram, moment = np.zeros_like(grams[0]), np.zeros_like(moments[0])
        for fold in range(_PRIMAL_FOLDS):
            if fold != without:  # In place, since each may be 150 MB.
                gram += grams[fold]
                moment += moments[fold]
        # float32 sums of this many rows are not exact enough for the smallest penalties.
        gram[np.diag_indices_from(gram)] += max(penalty, 1e-6 * len(targets))
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        solved: Floats = cho_solve(factor, moment, check_finite=False)
        return solved

    def solve(penalty: float) -> _Fit:
        held_out = np.empty_like(targets)
        for index, fold in enumerate(pieces):
            fitted = coefficients(penalty, index)
            for rows in fold:
                held_out[rows] = inputs(rows) @ fitted
        return _Fit(held_out, lambda: coefficients(penalty, None))

    return solve
