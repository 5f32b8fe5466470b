"""Which development images each training learns from, and which it is scored on."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Part
from bitnas.data.splits.folds import assign_folds
from bitnas.engine.presets import Preset
from bitnas.errors import UserError
from bitnas.training.jobs import Fold, Rows

# On a large dataset, more validation images than this cost time and tell nothing new.
_ENOUGH_IMAGES = 1500
_ENOUGH_RARE = 50
_MOST_FOLDS = 25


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
        rare = int(np.bincount(part.labels[rest]).min())
        count = max(count, min(len(rest) // _ENOUGH_IMAGES, rare // _ENOUGH_RARE, _MOST_FOLDS))

    def cross_validation(rows: Rows, seed: int) -> list[Fold]:
        try:
            kinds = part.kinds[rows] if part.folds_by_kind else None
            fold_of = assign_folds(part.labels[rows], part.groups[rows], count, seed, kinds)
        except ValueError:  # A class has one group here, and the user's validation split the rest.
            return []
        return [Fold(rows[fold_of != k], rows[fold_of == k]) for k in range(fold_of.max() + 1)]

    def is_enough(rows: Rows) -> bool:
        rare = int(np.bincount(part.labels[rows], minlength=2).min())
        return len(rows) >= preset.validation_images and rare >= min(
            _ENOUGH_RARE, preset.validation_images
        )

    candidates = cross_validation(rest, seed)
    if len(own) and (is_enough(own) or not candidates):
        candidates.insert(0, Fold(rest, own))
    elif candidates:
        # Too few to choose by on their own, they join the first fold.
        candidates[0] = Fold(candidates[0].train, np.union1d(own, candidates[0].validation))
    else:
        raise UserError(
            "Cut to 1:1, one class is left with a single group, so nothing can be held out for "
            "validation. Add images from other groups, or leave out --protocol paper."
        )
    used = 1
    while used < min(most, len(candidates)):
        if is_enough(np.concatenate([fold.validation for fold in candidates[:used]])):
            break
        used += 1
    others = candidates[used:] + cross_validation(everything, seed + 1)
    return Folds(tuple(candidates[:used]), tuple(others[:used]), Fold(everything, everything[:0]))


def with_even_classes(part: Part) -> Part:
    rows = _cut_to_even(np.arange(len(part.labels)), part.labels)
    return replace(
        part,
        images=part.images[rows],
        labels=part.labels[rows],
        kinds=part.kinds[rows],
        groups=part.groups[rows],
        validation=part.validation[rows],
        names=[part.names[row] for row in rows],
        image_ids=[part.image_ids[row] for row in rows],
        wave_signs=[part.wave_signs[row] for row in rows],
        group_ids=[part.group_ids[row] for row in rows],
    )


def _cut_to_even(rows: Rows, labels: NDArray[np.int64]) -> Rows:
    """Drop rows until every class is as small as the rarest, the same ones for every seed."""
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = [shuffled[labels[shuffled] == label] for label in range(labels.max() + 1)]
    size = min(map(len, by_class))
    return np.sort(np.concatenate([members[:size] for members in by_class]))
