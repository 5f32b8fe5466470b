"""How much each of several models should count, judged by their held-out predictions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from bitnas.model.calibration import Floats, Labels, Logits

# The weight, in images, of the belief that members should count alike.
_EVENNESS = 5.0
# A cheaper blend wins if it is behind the best by under so many standard errors.
_NOISE = 0.25


class _Option(NamedTuple):
    shares: dict[int, float]
    losses: Floats


def log_odds(labels: Labels, outputs: int) -> Floats:
    """What to add to logits that take the classes to be equally common."""
    counts = np.bincount(labels, minlength=max(outputs, 2))
    odds: Floats = np.log((counts + 1) / (counts[0] + 1))
    return odds[1:] if outputs == 1 else odds


def log_losses(logits: NDArray[np.floating[Any]], labels: Labels) -> Floats:
    if logits.ndim == 1:
        return np.asarray(np.logaddexp(0, np.where(labels == 1, -logits, logits)), float)
    return np.asarray(logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels], float)


def standard_error(gaps: Floats, groups: NDArray[np.integer[Any]]) -> float:
    """Of the mean of `gaps`, where the images of a group go together."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], gaps - gaps.mean())
    return float(np.linalg.norm(totals)) / len(gaps)


def blend(
    candidates: Sequence[Logits],
    labels: Labels,
    groups: NDArray[np.integer[Any]],
    cost: Callable[[Sequence[int]], float],
) -> dict[int, float]:
    """The cheapest blend within noise of the best, as each member's share, the largest first.

    Blends of infinite cost are not allowed. If all are, the result is empty.
    """
    options: list[_Option] = []
    best: _Option | None = None
    while True:
        chosen = list(best.shares) if best else []
        larger = [[*chosen, k] for k in range(len(candidates)) if k not in chosen]
        tried = [_weigh(candidates, each, labels) for each in larger if np.isfinite(cost(each))]
        options += tried
        leader = min(tried, key=lambda option: option.losses.mean(), default=None)
        if not leader or (best and leader.losses.mean() >= best.losses.mean()):
            break
        best = leader
    if not best:
        return {}
    gaps = (option.losses - best.losses for option in options)
    level = [
        option.shares
        for option, gap in zip(options, gaps, strict=True)
        if gap.mean() <= _NOISE * standard_error(gap, groups)
    ]
    cheapest = min(level, key=lambda shares: cost(list(shares)))
    return dict(sorted(cheapest.items(), key=lambda item: -item[1]))


def _weigh(candidates: Sequence[Logits], members: list[int], labels: Labels) -> _Option:
    stacked = np.stack([candidates[k] for k in members], axis=-1)
    binary = stacked.ndim == 2
    odds = log_odds(labels, 1 if binary else stacked.shape[1]).astype(np.float32)
    right = labels @ stacked if binary else stacked[np.arange(len(labels)), labels].sum(0)

    def loss(shares: Floats) -> tuple[float, Floats]:
        logits = stacked @ shares.astype(np.float32) + odds
        probabilities = expit(logits) if binary else softmax(logits, axis=1)
        slope = probabilities.ravel() @ stacked.reshape(-1, len(members)) - right
        uneven, excess = shares - shares.mean(), shares.sum() - 1
        prior = _EVENNESS * uneven @ uneven + excess**2
        total = log_losses(logits, labels).sum() + prior
        return float(total), slope + 2 * (_EVENNESS * uneven + excess)

    start, bounds = np.full(len(members), 1 / len(members)), [(0.0, None)] * len(members)
    shares = minimize(loss, start, jac=True, method="TNC", bounds=bounds, tol=1e-3).x
    return _Option(
        dict(zip(members, shares.tolist(), strict=True)),
        log_losses(stacked @ shares + odds, labels),
    )
