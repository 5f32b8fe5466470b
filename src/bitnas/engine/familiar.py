"""Fits what lets the shipped model flag unfamiliar images, on one of its members' features."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Part
from bitnas.engine.ensemble import Ensemble
from bitnas.engine.heads import Heads
from bitnas.model.familiarity import Familiarity, fit_familiarity
from bitnas.space import Headed, Signature, View
from bitnas.training import tasks
from bitnas.training.jobs import Rows
from bitnas.workers.interface import Workers

# A trained member's features are not cached, so only this many are computed.
_MILLISECONDS, _LEAST_IMAGES, _MOST_IMAGES = 1000, 150, 600
_CONTRAST_IMAGES = 200


def learn_familiarity(
    ensemble: Ensemble, part: Part, signature: Signature, heads: Heads | None, workers: Workers
) -> tuple[Familiarity, NDArray[np.float32]]:
    """Also returns how strange each development image is, or NaN where that is not known."""
    designs = [member.design for member in ensemble.members]
    # The largest frozen member tells images apart best, and its features are at hand.
    index = max(
        range(len(designs)), key=lambda k: (not designs[k].trains, designs[k].cost(signature).flops)
    )
    design = designs[index]
    features: NDArray[np.floating[Any]]
    if heads and isinstance(design, Headed) and not design.trains:
        rows = np.unique(ensemble.rows)
        features = heads.features(design, rows)
    else:
        count = min(
            max(_MILLISECONDS / design.cost(signature).latency, _LEAST_IMAGES), _MOST_IMAGES
        )
        rows = _spread(len(part.labels), count)
        images, member = workers.share(part.path), ensemble.members[index]
        features = workers.submit(tasks.summarise, images, member, signature, rows).result()
    views = design.telling() if isinstance(design, Headed) else [View([*range(features.shape[1])])]
    familiarity, known = fit_familiarity(
        index,
        features,
        views,
        part.labels[rows],
        part.groups[rows],
        max(2, signature.outputs),
        part.images[_spread(len(part.labels), _CONTRAST_IMAGES)],
    )
    strangeness = np.full(len(part.labels), np.nan, np.float32)
    strangeness[rows] = known
    return familiarity, strangeness


def _spread(images: int, most: float) -> Rows:
    return np.arange(0, images, math.ceil(images / most))
