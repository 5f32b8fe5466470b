"""Two versions' answers for the same images: ones that neither trained on, of classes both know."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.coordinator.evaluation import read_for, unseen_rows
from bitnas.data.sources.samples import fold
from bitnas.model.card import ModelCard
from bitnas.model.metrics import Estimate, as_certain, difference, score
from bitnas.settings import DataSettings
from bitnas.tracking.loading import StoredModel
from bitnas.tracking.provenance import Provenance

# Stored predictions decide if the two test splits share this many images, or half of the smaller.
ENOUGH_IMAGES = 50

Indices = NDArray[np.int64]


class Incomparable(Exception):
    """Says why two versions cannot be compared, and what would let them be."""


@dataclass(frozen=True)
class Matchup:
    classes: tuple[str, ...]  # those that both know
    labels: Indices
    groups: Indices
    # Probabilities and threshold, over `classes` and, with more than two, one for all others.
    candidate: tuple[NDArray[np.generic], float]
    champion: tuple[NDArray[np.generic], float]
    ranked: bool  # whether those are the models' own probabilities, and not just their decisions

    def scores(self) -> tuple[dict[str, float], dict[str, float]]:
        ours, theirs = (score(self.labels, *each) for each in (self.candidate, self.champion))
        if not self.ranked:
            ours.pop("auc", None), theirs.pop("auc", None)
        return ours, theirs

    def difference(self, metric: str) -> Estimate:
        return difference(metric, self.labels, self.candidate, self.champion, self.groups)


def shared_classes(candidate: ModelCard, champion: ModelCard) -> tuple[str, ...]:
    """In the champion's order and spelling."""
    if candidate.task.binary and champion.task.binary:
        detected = candidate.classes[1], champion.classes[1]
        if fold(detected[0]) != fold(detected[1]):
            raise Incomparable("it detects {!r} and the champion detects {!r}".format(*detected))
        return champion.classes  # What the other class is called depends on what it is made of.
    known = set(map(fold, candidate.classes))
    shared = tuple(name for name in champion.classes if fold(name) in known)
    if len(shared) < 2:
        raise Incomparable("they have fewer than two classes in common")
    return shared


def from_stored(candidate: StoredModel, champion: StoredModel, *, newer: bool) -> Matchup:
    """From the test predictions that the searches stored, on the images they have in common."""
    first, second = candidate.provenance, champion.provenance
    assert first is not None and second is not None
    cards = candidate.classifier.card, champion.classifier.card
    classes = shared_classes(*cards)
    ours, theirs = _fair_rows(first, second), _fair_rows(second, first)
    # Labels get corrected and groups get added, so the newer version's count.
    source, card, own = (first, cards[0], ours) if newer else (second, cards[1], theirs)
    places = _places(card, classes, cards)
    shared = [
        image
        for image in ours
        if image in theirs and places[source.test_labels[own[image]]] < len(classes)
    ]
    rows, rival_rows, source_rows = ([each[i] for i in shared] for each in (ours, theirs, own))
    labels = places[source.test_labels[source_rows]]
    smaller = min(len(set(record.test_image_ids)) for record in (first, second))
    if len(shared) < min(ENOUGH_IMAGES, smaller / 2) or len(set(labels)) < 2:
        alike = ", all of one class" if len(set(labels)) == 1 else ""
        raise Incomparable(
            f"their test splits share {len(shared)} images that neither trained on{alike}; "
            "give --data with images to compare them on"
        )
    outputs = first.test_probabilities[rows], second.test_probabilities[rival_rows]
    return _matchup(classes, labels, source.test_groups[source_rows], cards, outputs)


def from_data(
    data: Path, settings: DataSettings, candidate: StoredModel, champion: StoredModel
) -> Matchup:
    models, cards = (candidate, champion), (candidate.classifier.card, champion.classifier.card)
    classes = known = shared_classes(*cards)
    if not all(card.task.binary for card in cards):
        named = (*classes, *cards[0].classes, *cards[1].classes)
        known = tuple({fold(name): name for name in named}.values())
    # Each model reads the images its own way, which gives the same rows in the same order.
    datasets = [read_for(model, data, settings, known) for model in models]
    part = datasets[0].test
    traced = max(datasets, key=lambda dataset: len(dataset.image_groups))
    rows = unseen_rows(traced, models, data) & (part.labels < len(classes))
    if len(present := set(compress(part.labels, rows))) < 2:
        raise Incomparable(
            f"{data} has {len(present)} of the classes that both know, apart from images that "
            "they trained on; two are needed"
        )
    ours, theirs = (
        model.classifier.probabilities(dataset.test.images[rows])
        for model, dataset in zip(models, datasets, strict=True)
    )
    labels = part.labels[rows].astype(np.int64)
    return _matchup(classes, labels, part.groups[rows], cards, (ours, theirs))


def _fair_rows(record: Provenance, other: Provenance) -> dict[str, int]:
    """Each of `record`'s test images that `other` did not see either, and its row."""
    if record.trained_group_ids and not (record.image_groups or other.trained_group_ids):
        placed = {*record.trained_image_ids, *record.test_image_ids}
        if not placed.issuperset(other.trained_image_ids):
            raise Incomparable(
                "only one was searched with groups, and it has no record of the groups that the "
                "other trained on; give --data with their images, and --labels or --group-pattern"
            )
    images = record.test_image_ids
    group_ids = [record.image_groups.get(image, []) for image in images]
    unseen = other.knowing(record.image_groups).unseen(images, record.test_groups, group_ids)
    return {image: row for row, image in enumerate(images) if unseen[row]}


def _places(card: ModelCard, classes: tuple[str, ...], cards: tuple[ModelCard, ...]) -> Indices:
    """The index in `classes` of each of the card's, or else one past the last."""
    if all(each.task.binary for each in cards):
        return np.arange(2)
    index = {fold(name): place for place, name in enumerate(classes)}
    return np.array([index.get(fold(name), len(classes)) for name in card.classes])


def _matchup(
    classes: tuple[str, ...],
    labels: Indices,
    groups: Indices,
    cards: tuple[ModelCard, ModelCard],
    outputs: tuple[NDArray[np.float32], NDArray[np.float32]],
) -> Matchup:
    ranked = all(card.task.binary for card in cards)

    def answers(card: ModelCard, output: NDArray[np.float32]) -> tuple[NDArray[np.generic], float]:
        if ranked:
            return output, card.threshold
        called = _places(card, classes, cards)[card.task.decide(output, card.threshold)]
        # To name a class that the other model lacks is to be wrong.
        if len(classes) == 2:
            return as_certain(np.where(called == 2, 1 - labels, called), 2), 0.5
        return as_certain(called, len(classes) + 1), 0.5

    ours, theirs = map(answers, cards, outputs)
    return Matchup(classes, labels, groups, ours, theirs, ranked)
