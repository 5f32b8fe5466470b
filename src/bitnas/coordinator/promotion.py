"""Moves `champion` to a version that is at least as good, on images that neither trained on."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bitnas.coordinator.evaluation import read_for, unseen_rows
from bitnas.errors import UserError
from bitnas.model.metrics import Estimate, difference, score
from bitnas.settings import DataSettings
from bitnas.tracking.loading import StoredModel, existing_store, load_with_provenance
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.versions import Versions

# Stored predictions decide if the two test splits share this many images, or half of the smaller.
ENOUGH_IMAGES = 50

Outcome = Literal["promoted", "forced", "rolled back", "unchanged", "worse", "incomparable"]


@dataclass(frozen=True)
class Comparison:
    images: int
    candidate_f1: float
    champion_f1: float
    difference: Estimate  # candidate less champion, paired

    def __str__(self) -> str:
        gap = self.difference
        return (
            f"F1 {self.candidate_f1:.3f} against {self.champion_f1:.3f} on {self.images} images "
            f"that neither trained on; difference {gap.value:+.3f} "
            f"(95% interval {gap.low:+.3f} to {gap.high:+.3f})"
        )


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Outcome
    candidate: int
    previous: int | None  # the champion before
    reason: str
    comparison: Comparison | None = None

    @property
    def refused(self) -> bool:
        return self.outcome in ("worse", "incomparable")

    @property
    def champion(self) -> int | None:
        """The champion now."""
        return self.previous if self.refused else self.candidate

    def __str__(self) -> str:
        candidate, previous = f"{self.name}/{self.candidate}", f"{self.name}/{self.previous}"
        if self.outcome == "unchanged":
            return f"{candidate} is already the champion."
        if self.refused:
            return f"{previous} stays the champion. {candidate} is refused: {self.reason}."
        replaced = "" if self.previous is None else f" in place of {previous}"
        return f"{candidate} is now the champion{replaced}: {self.reason}."

    def as_json(self) -> dict[str, object]:
        return {**asdict(self), "champion": self.champion, "refused": self.refused}


def promote(
    name: str,
    *,
    version: int | None = None,
    data: Path | None = None,
    settings: DataSettings | None = None,
    force: bool = False,
    rollback: bool = False,
) -> Verdict:
    """Judge `version`, by default the newest, against the champion. A refusal is not an error."""
    if version is None and (numbered := re.fullmatch(r"(.+)/(\d+)", name)):
        name, version = numbered[1], int(numbered[2])
    if re.search("[/:]", name):
        raise UserError(f"{name!r} is not a model's name. Give NAME, or NAME/3 without --version.")
    settings = settings or DataSettings.parse()
    if rollback and (version is not None or data is not None or force):
        raise UserError("--rollback undoes the last promotion, and takes no other option.")
    if data is None and settings != DataSettings.parse():
        raise UserError("--labels, --positive and --group-pattern describe --data. Give it too.")
    versions = Versions(existing_store(name), name)
    previous = versions.champion
    if rollback:
        return Verdict(name, "rolled back", versions.roll_back(), previous, "rolled back")

    number = versions.choose(version)
    if number == previous:
        return Verdict(name, "unchanged", number, previous, "it is already the champion")
    # Loaded even when forced: the champion must always be a model that runs.
    candidate = load_with_provenance(f"{name}/{number}")
    outcome: Outcome = "promoted"
    reason, comparison = "there was no champion", None
    if previous is not None:
        try:
            champion = _load_rival(f"{name}/{previous}", candidate)
            if data is None:
                comparison = _compare_stored(candidate, champion, newer=number > previous)
            else:
                comparison = _compare_on(data, settings, candidate, champion)
        except _Incomparable as obstacle:
            outcome, reason = "incomparable", f"no fair comparison is left, as {obstacle}"
        else:
            outcome = "promoted" if comparison.difference.value >= 0 else "worse"
            reason = f"it is {'worse' if outcome == 'worse' else 'at least as good'}, {comparison}"
    if force and outcome != "promoted":
        outcome, reason = "forced", f"forced, although {reason}"
    verdict = Verdict(name, outcome, number, previous, reason, comparison)
    if not verdict.refused:
        versions.promote(number, reason)
    return verdict


class _Incomparable(Exception):
    """Says why two versions cannot be compared, and what would let them be."""


def _load_rival(title: str, candidate: StoredModel) -> StoredModel:
    try:
        champion = load_with_provenance(title)
    except UserError:
        raise _Incomparable(f"{title} no longer loads") from None
    detected = [model.classifier.card.classes[1] for model in (candidate, champion)]
    if detected[0] != detected[1]:
        raise _Incomparable("it detects {!r} and the champion detects {!r}".format(*detected))
    for model in (candidate, champion):
        if model.provenance is None:
            raise _Incomparable(f"{model.title} has no record of its training images")
    return champion


def _compare_stored(candidate: StoredModel, champion: StoredModel, *, newer: bool) -> Comparison:
    """Compare the test predictions that the searches stored, on the images they have in common."""
    first, second = candidate.provenance, champion.provenance
    assert first is not None and second is not None
    ours, theirs = _fair_rows(first, second), _fair_rows(second, first)
    shared = [image for image in ours if image in theirs]
    rows, rival_rows = [ours[image] for image in shared], [theirs[image] for image in shared]
    # Labels get corrected and groups get added, so the newer version's count.
    source, source_rows = (first, rows) if newer else (second, rival_rows)
    labels = source.test_labels[source_rows]
    smaller = min(len(set(record.test_image_ids)) for record in (first, second))
    if len(shared) < min(ENOUGH_IMAGES, smaller / 2) or len(set(labels)) < 2:
        alike = ", all of one class" if len(set(labels)) == 1 else ""
        raise _Incomparable(
            f"their test splits share {len(shared)} images that neither trained on{alike}; "
            "give --data with images to compare them on"
        )
    return _compare(
        labels,
        source.test_groups[source_rows],
        _decisions(candidate, first.test_probabilities[rows]),
        _decisions(champion, second.test_probabilities[rival_rows]),
    )


def _fair_rows(record: Provenance, other: Provenance) -> dict[str, int]:
    """Each of `record`'s test images that `other` did not see either, and its row."""
    unseen = other.unseen(record.test_image_ids, record.test_groups)
    return {image: row for row, image in enumerate(record.test_image_ids) if unseen[row]}


def _compare_on(
    data: Path, settings: DataSettings, candidate: StoredModel, champion: StoredModel
) -> Comparison:
    # Each model reads the images its own way, which gives the same rows in the same order.
    ours, theirs = read_for(candidate, data, settings), read_for(champion, data, settings)
    rows = unseen_rows(ours, [candidate, champion], data)
    return _compare(
        ours.test.labels[rows],
        ours.test.groups[rows],
        _decisions(candidate, candidate.classifier.probabilities(ours.test.images[rows])),
        _decisions(champion, champion.classifier.probabilities(theirs.test.images[rows])),
    )


def _decisions(model: StoredModel, probabilities: NDArray[np.float32]) -> NDArray[np.bool_]:
    return probabilities.astype(float) >= model.classifier.card.threshold


def _compare(
    labels: NDArray[np.uint8],
    groups: NDArray[np.int64],
    candidate: NDArray[np.bool_],
    champion: NDArray[np.bool_],
) -> Comparison:
    return Comparison(
        images=len(labels),
        candidate_f1=score(labels, candidate)["f1"],
        champion_f1=score(labels, champion)["f1"],
        difference=difference("f1", labels, (candidate, 0.5), (champion, 0.5), groups),
    )
