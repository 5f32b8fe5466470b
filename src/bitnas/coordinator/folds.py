"""Which development images each training learns from, and which it is scored on."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bitnas.coordinator.presets import Preset
from bitnas.data.dataset import Part
from bitnas.data.folds import assign_folds
from bitnas.training.jobs import Fold, Rows

# On a large dataset, more validation images than this cost time and tell nothing new.
_ENOUGH_IMAGES = 1500
_MOST_FOLDS = 25
# The rarer class needs this share of `Preset.validation_images`.
_RARE_SHARE = 0.2


@dataclass(frozen=True)
class Folds:
    trial: tuple[Fold, ...]
    retry: tuple[Fold, ...]  # others, for the finalists
    everything: Fold


def plan_folds(part: Part, preset: Preset, seed: int, most: int) -> Folds:
    """Trials use the user's own validation split first, and at `most` so many folds."""
    everything = np.arange(len(part.labels))
    own, rest = everything[part.validation], everything[~part.validation]
    if preset.cut_classes:
        own, rest = _cut_to_even(own, part.labels), _cut_to_even(rest, part.labels)
    count = preset.folds
    if preset.validation_images:
        count = min(max(count, len(rest) // _ENOUGH_IMAGES), _MOST_FOLDS)

    def cross_validation(rows: Rows, seed: int) -> list[Fold]:
        try:
            fold_of = assign_folds(part.labels[rows], part.groups[rows], count, seed)
        except ValueError:  # A class has one group here, and the user's validation split the rest.
            return []
        return [Fold(rows[fold_of != k], rows[fold_of == k]) for k in range(fold_of.max() + 1)]

    candidates = ([Fold(rest, own)] if len(own) else []) + cross_validation(rest, seed)
    scored = np.cumsum(
        [np.bincount(part.labels[fold.validation], minlength=2) for fold in candidates], 0
    )
    enough = (scored.sum(1) >= preset.validation_images) & (
        scored.min(1) >= _RARE_SHARE * preset.validation_images
    )
    used = min(int(enough.argmax()) + 1 if enough.any() else len(candidates), most)
    others = candidates[used:] + cross_validation(everything, seed + 1)
    return Folds(tuple(candidates[:used]), tuple(others[:used]), Fold(everything, everything[:0]))


def with_even_classes(part: Part) -> Part:
    rows = _cut_to_even(np.arange(len(part.labels)), part.labels)
    return replace(
        part,
        images=part.images[rows],
        labels=part.labels[rows],
        groups=part.groups[rows],
        validation=part.validation[rows],
        names=[part.names[row] for row in rows],
        image_ids=[part.image_ids[row] for row in rows],
        group_ids=[part.group_ids[row] for row in rows],
    )


def _cut_to_even(rows: Rows, labels: NDArray[np.uint8]) -> Rows:
    """Drop rows of the commoner class until the classes are 1:1, the same ones for every seed."""
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = [shuffled[labels[shuffled] == label] for label in (0, 1)]
    size = min(map(len, by_class))
    return np.sort(np.concatenate([members[:size] for members in by_class]))
