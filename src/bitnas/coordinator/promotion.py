"""Moves `champion` to a version that is at least as good, on images that neither trained on."""

import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from bitnas.coordinator import matchup
from bitnas.coordinator.matchup import Incomparable, Matchup
from bitnas.data.sources.samples import fold, some
from bitnas.errors import UserError
from bitnas.model.metrics import METRICS, Estimate, metric_title
from bitnas.settings import DataSettings
from bitnas.tracking.judged import judged_lines, versions_judged
from bitnas.tracking.loading import StoredModel, existing_store, load_with_provenance
from bitnas.tracking.provenance import KEY_ADVICE
from bitnas.tracking.versions import Versions

Refusal = Literal["worse", "incomparable", "low recall", "drops a class", "guessing"]
Outcome = Literal["promoted", "forced", "rolled back", "unchanged"] | Refusal


@dataclass(frozen=True)
class Comparison:
    images: int
    candidate_f1: float
    champion_f1: float
    difference: Estimate  # in `metric`: candidate less champion, paired
    metric: str
    classes: tuple[str, ...]  # those that both know
    candidate: dict[str, float]  # every metric
    champion: dict[str, float]

    def title(self, metric: str) -> str:
        return metric_title(metric, binary=len(self.classes) == 2)

    def __str__(self) -> str:
        gap, metric = self.difference, self.metric
        return (
            f"{self.title(metric)} {self.candidate[metric]:.3f} against "
            f"{self.champion[metric]:.3f} on {self.images} images that neither trained on; "
            f"difference {gap.value:+.3f} (95% interval {gap.low:+.3f} to {gap.high:+.3f})"
        )


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Outcome
    candidate: int
    previous: int | None  # the champion before
    reason: str
    comparison: Comparison | None = None
    required_recall: float | None = None
    dry_run: bool = False
    judged: int = 0  # versions that the candidate's test split has scored; 0 with --data

    @property
    def refused(self) -> bool:
        return self.outcome not in ("promoted", "forced", "rolled back", "unchanged")

    @property
    def champion(self) -> int | None:
        """The champion now."""
        return self.previous if self.refused or self.dry_run else self.candidate

    def __str__(self) -> str:
        candidate, previous = f"{self.name}/{self.candidate}", f"{self.name}/{self.previous}"
        if self.outcome == "unchanged":
            return f"{candidate} is already the champion."
        if self.refused:
            stays = "" if self.previous is None else f"{previous} stays the champion. "
            sentence = f"{stays}{candidate} is refused: {self.reason}."
        else:
            replaced = "" if self.previous is None else f" in place of {previous}"
            verb = "would become" if self.dry_run else "is now"
            sentence = f"{candidate} {verb} the champion{replaced}: {self.reason}."
        if not (found := self.comparison):
            return sentence
        rows = [("", candidate, previous)] + [
            (found.title(metric), f"{value:.3f}", f"{found.champion[metric]:.3f}")
            for metric, value in found.candidate.items()
        ]
        left, right = (max(len(row[column]) for row in rows) for column in (0, 1))
        table = [f"  {title:<{left}}  {ours:<{right}}  {theirs}" for title, ours, theirs in rows]
        return "\n".join([sentence, *table, *judged_lines(self.judged)])

    def as_json(self) -> dict[str, object]:
        return {**asdict(self), "champion": self.champion, "refused": self.refused}


def promote(
    name: str,
    *,
    version: int | None = None,
    data: str | os.PathLike[str] | None = None,
    metric: str = "f1",
    force: bool = False,
    dry_run: bool = False,
    rollback: bool = False,
    **options: Any,
) -> Verdict:
    """Judge `version`, by default the newest, against the champion. A refusal is not an error.

    The options are those of `bitnas promote`, with `_` for `-`.
    """
    if version is None and (numbered := re.fullmatch(r"(.+)/(\d+)", name)):
        name, version = numbered[1], int(numbered[2])
    if re.search("[/:]", name):
        raise UserError(f"{name!r} is not a model's name. Give NAME, or NAME/3 without --version.")
    settings, metric = DataSettings.parse(**options), re.sub("[ -]", "_", metric.lower())
    if metric not in METRICS:
        raise UserError(f"There is no --metric {metric}. Choose from {', '.join(METRICS)}.")
    if rollback and (version is not None or data is not None or force or dry_run or metric != "f1"):
        raise UserError("--rollback undoes the last promotion, and takes no other option.")
    if data is None and settings != DataSettings.parse():
        raise UserError("--labels, --positive and the like describe --data. Give it too.")
    versions = Versions(existing_store(name), name)
    previous = versions.champion
    if rollback:
        return Verdict(name, "rolled back", versions.roll_back(), previous, "rolled back")

    number = versions.choose(version)
    if number == previous:
        return Verdict(name, "unchanged", number, previous, "it is already the champion")
    # Loaded even when forced: the champion must always be a model that runs.
    candidate = load_with_provenance(f"{name}/{number}")
    verdict = Verdict(name, "promoted", number, previous, "there was no champion", dry_run=dry_run)
    if previous is not None:
        try:
            champion = _load_rival(f"{name}/{previous}", candidate)
            if data is None:
                paired = matchup.from_stored(candidate, champion, newer=number > previous)
            else:
                paired = matchup.from_data(Path(data), settings, candidate, champion)
        except Incomparable as obstacle:
            reason = f"no fair comparison is left, as {obstacle}"
            verdict = replace(verdict, outcome="incomparable", reason=reason)
        else:
            required = (
                _stated_recall(versions, number, candidate)
                or _stated_recall(versions, previous, champion)
                or versions.inherited_recall(previous)
            )
            comparison = _compare(paired, metric)
            outcome, reason = _judge(comparison, required, _dropped(candidate, champion))
            verdict = Verdict(
                name, outcome, number, previous, reason, comparison, required, dry_run
            )
    if candidate.provenance and verdict.comparison and data is None:
        judged = versions_judged(name, versions.numbers, candidate.provenance.test_image_ids)
        verdict = replace(verdict, judged=judged)
    if candidate.provenance and not candidate.provenance.shows_skill and not verdict.refused:
        reason = "its search found it no better than guessing"
        verdict = replace(verdict, outcome="guessing", reason=reason)
    if force and verdict.refused:
        verdict = replace(verdict, outcome="forced", reason=f"forced, although {verdict.reason}")
    if not (verdict.refused or dry_run):
        if verdict.required_recall and verdict.outcome == "promoted":
            versions.inherit_recall(number, verdict.required_recall)
        versions.promote(number, verdict.reason)
    return verdict


def _load_rival(title: str, candidate: StoredModel) -> StoredModel:
    try:
        champion = load_with_provenance(title)
    except UserError:
        raise Incomparable(f"{title} no longer loads") from None
    for model in (candidate, champion):
        if model.provenance is None:
            raise Incomparable(f"{model.title} has no record of its training images")
        if model.provenance.sealed_groups:
            raise Incomparable(f"the groups that {model.title} saw are encrypted, and {KEY_ADVICE}")
    return champion


def _stated_recall(versions: Versions, number: int, model: StoredModel) -> float | None:
    return model.classifier.card.min_recall or versions.searched_recall(number)


def _dropped(candidate: StoredModel, champion: StoredModel) -> list[str]:
    cards = candidate.classifier.card, champion.classifier.card
    shared = set(map(fold, matchup.shared_classes(*cards)))
    return [name for name in cards[1].classes if fold(name) not in shared]


def _compare(paired: Matchup, metric: str) -> Comparison:
    ours, theirs = paired.scores()
    if metric not in ours:
        raise UserError(f"These models have no --metric {metric}. Choose from {', '.join(ours)}.")
    return Comparison(
        images=len(paired.labels),
        candidate_f1=ours["f1"],
        champion_f1=theirs["f1"],
        difference=paired.difference(metric),
        metric=metric,
        classes=paired.classes,
        candidate=ours,
        champion=theirs,
    )


def _judge(found: Comparison, required: float | None, dropped: list[str]) -> tuple[Outcome, str]:
    if dropped:
        return "drops a class", f"it lacks the champion's {some(dropped)}; on the rest, {found}"
    # Where the champion falls short on these images too, to match it is enough.
    if required and (recall := found.candidate["recall"]) < min(required, found.champion["recall"]):
        return "low recall", f"its recall is {recall:.3f}, and {required:g} is required; {found}"
    if found.difference.value < 0:
        return "worse", f"it is worse, {found}"
    return "promoted", f"it is at least as good, {found}"
