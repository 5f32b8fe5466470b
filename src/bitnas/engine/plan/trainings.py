"""What the trials, the retries and the refits may spend."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import NamedTuple, Self

from bitnas.engine.folds import Folds
from bitnas.engine.presets import Preset
from bitnas.space import Cost, Design, Headed, Signature, total_cost
from bitnas.threads import THREADS
from bitnas.training.jobs import Fold

# Of the time that is left once the workers are up. Finalists and refit hand back what they
# will not need.
EXPLORING, RETRYING, REFITTING = 0.4, 0.2, 0.4
FINISHING_SECONDS = 2.5
FINISHING_SHARE = 0.004
SECONDS_A_TEST_IMAGE = 0.003
# Without --time, the most that one training may cost, in seconds by the cost model.
UNTIMED_TRIAL, UNTIMED_REFIT = 20.0, 120.0
UNTIMED_MEMBERS = 2
# A design is cut down until this share of an ordinary training fits in a trial.
LEAST_LENGTH = 1 / 6
ALWAYS_AFFORDABLE = 1.25  # times the cost of the reference design
# The length given to designs whose trial ends before their own length could matter.
STANDARD_LENGTH = 2.0
# More members are added only while they stay this cheap: a tenth of a ResNet-18's FLOPs at 128
# pixels.
ENSEMBLE_FLOPS = 120e6
# A network that has seen fewer images than this, and not each one once, has hardly trained.
LEAST_IMAGES = 5000
# A pretrained design this many times too dear does better on a cheaper backbone than cut down.
_TOO_DEAR = 2.0
_PACE_TRIALS = 9


class Budget(NamedTuple):
    seconds: float | None
    trials: int | None

    def covers(self, other: "Budget") -> bool:
        pairs = zip(self, other, strict=True)
        return all((mine or math.inf) >= (theirs or math.inf) for mine, theirs in pairs)


def finishing_seconds(seconds: float, development_images: int, test_images: int) -> float:
    """The time to keep for exporting, testing, reporting and registering."""
    # A short refit over many images can only give a model that is quick on each.
    an_image = min(SECONDS_A_TEST_IMAGE / THREADS, REFITTING * seconds / development_images)
    return FINISHING_SECONDS + FINISHING_SHARE * min(seconds, 3600) + an_image * test_images


def trial_seconds(
    training_seconds: float | None, workers: int, trials: int | None, least: float = 0.0
) -> float:
    """A trial's time limit. A longer search has both more trials and longer ones.

    Trials of under `least` seconds would rank designs by luck, so there are fewer instead.
    """
    if training_seconds is None:
        return UNTIMED_TRIAL
    wanted = max(6.0, math.sqrt(training_seconds * workers) / 2, 3 * workers)
    waves = max(1.0, min(wanted, trials or math.inf) / workers)
    exploring = EXPLORING * training_seconds
    return max(exploring / waves, min(least, exploring))


@dataclass(frozen=True)
class Planner:
    """Turns the budget, the dataset's size and the measured paces into trainings that fit."""

    preset: Preset
    signature: Signature
    folds: Folds
    # What was left when the first training could start. Without it, plans ignore measured paces,
    # so that one seed gives one result.
    seconds: float | None
    trials: int | None
    workers: int
    # For each family, real seconds for each second of the cost model.
    paces: Mapping[str, float] = field(default_factory=dict)

    @property
    def timed(self) -> bool:
        return self.seconds is not None

    def knowing(self, workers: int, paces: Sequence[tuple[str, float]]) -> Self:
        """The plan for so many workers, after trainings of these families and paces."""
        latest = {
            family: statistics.median([p for f, p in paces if f == family][-_PACE_TRIALS:])
            for family, _ in dict(paces).items()
        }
        return replace(self, workers=workers, paces=latest if self.timed else {})

    def full_epochs(self, design: Design) -> float:
        epochs = self.preset.fixed_epochs or design.epochs(len(self.folds.everything.train))
        return min(epochs, self.preset.most_epochs)

    def model_seconds(self, design: Design, folds: Sequence[Fold], epochs: float) -> float:
        images = sum(len(fold.train) for fold in folds)
        return epochs * images * design.cost(self.signature).seconds

    def full_seconds(self, design: Design, folds: Sequence[Fold]) -> float:
        pace = self.paces.get(design.family, 1.0)
        return pace * self.model_seconds(design, folds, self.full_epochs(design))

    def epochs_within(self, design: Design, folds: Sequence[Fold], seconds: float) -> float:
        """With a time limit the worker watches the clock. Without, the cost model stands in."""
        if self.timed or self.preset.fixed_epochs:
            return self.full_epochs(design)
        return self.full_epochs(design) * min(1.0, seconds / self.full_seconds(design, folds))

    def affordable_folds(self) -> int:
        """How many folds like the first a trial has time for, judged by a short training."""
        if self.preset.fixed_epochs:
            return 1
        short = self.full_seconds(self.preset.reference.with_length(0.4), self.folds.trial[:1])
        return max(1, int(trial_seconds(self.seconds, self.workers, self.trials) / short))

    def trial_seconds(self) -> float:
        if self.preset.fixed_epochs:
            return math.inf
        # Not at the measured pace, so that every trial has the same limit.
        epochs = self.full_epochs(self.preset.reference.with_length(LEAST_LENGTH))
        least = self.model_seconds(self.preset.reference, self.folds.trial, epochs)
        seconds = trial_seconds(self.seconds, self.workers, self.trials, least)
        return min(self.preset.patience * seconds, EXPLORING * (self.seconds or math.inf))

    def least_epochs(self) -> float:
        return min(1.0, LEAST_IMAGES / len(self.folds.trial[0].train)) if self.timed else 0.0

    def fit(self, design: Design) -> Design:
        """The design, cut down to the user's limits and to what a trial has time for."""
        seconds = self.trial_seconds()
        epochs = self.full_epochs(design.with_length(LEAST_LENGTH))
        images = epochs * sum(len(fold.train) for fold in self.folds.trial)
        affordable = seconds / self.paces.get(design.family, 1.0) / images
        if not self.preset.fixed_epochs:
            # Any cheaper, and a design loses more than its extra steps win back.
            floor = ALWAYS_AFFORDABLE * self.preset.reference.cost(self.signature).seconds
            affordable = max(affordable, floor)
        if isinstance(design, Headed):
            design = self._on_affordable(design.suited(self.signature), _TOO_DEAR * affordable)
        limit = self.preset.limit._replace(seconds=affordable)
        design = self.preset.shrunk(design, self.signature, limit)
        if self.full_seconds(design, self.folds.trial) > seconds:
            design = design.with_length(STANDARD_LENGTH)
        return design

    def seconds_for_finals(self, leaders: Sequence[Design]) -> float:
        """The time to set aside: the finals' share, or less if these designs need less."""
        if not self.preset.finalists:
            return 0.0
        retrying, refitting = RETRYING * (self.seconds or 0), REFITTING * (self.seconds or 0)
        if leaders:
            retry = self._needed(leaders, self.folds.retry, self.preset.finalists)
            retrying, refitting = min(retrying, retry), min(refitting, self._refit_needs(leaders))
        return retrying + refitting

    def retry_seconds(self, leaders: Sequence[Design], left: float) -> float:
        if not self.timed:
            return UNTIMED_TRIAL
        return max(left * RETRYING / (RETRYING + REFITTING), left - self._refit_needs(leaders))

    def finalist_count(self, leaders: Sequence[Design], took: float, left: float) -> int:
        """Fewer finalists are better than retries much shorter than the `took` of a trial."""
        if not self.timed:
            return len(leaders)
        waves = int(self.retry_seconds(leaders, left) / took + 0.3)
        return min(len(leaders), max(2, waves * self.workers) if waves else 1)

    def refit_seconds(self, left: float) -> float:
        return left if self.timed else UNTIMED_REFIT

    def member_count(self, designs: Sequence[Design], left: float) -> int:
        """How many networks there is time to refit."""
        if not self.preset.finalists:
            return 0
        count = UNTIMED_MEMBERS
        if self.timed:
            # Another member gains more than training beyond the ordinary length does.
            everything = (self.folds.everything,)
            wave = statistics.fmean(
                min(self.full_seconds(each, everything) for each in (design, design.with_length(1)))
                for design in designs
            )
            count = self.workers * max(1, round(left / wave))
        return min(count, self.preset.members)

    def waves(self, jobs: int) -> int:
        return math.ceil(jobs / self.workers)

    def _on_affordable(self, design: Headed, seconds: float) -> Headed:
        starts = [
            each for f in self.preset.families for each in f.starts if isinstance(each, Headed)
        ]
        options = [design, *(design.on(each).suited(self.signature) for each in reversed(starts))]
        return next((o for o in options if o.cost(self.signature).seconds <= seconds), options[-1])

    def _refit_needs(self, leaders: Sequence[Design]) -> float:
        """The time to refit as many of these designs as a model has room for, whichever wins."""
        return max(
            self._needed(members, (self.folds.everything,), len(members))
            for members in ensembles(
                leaders, self.signature, self.preset.members, self.preset.limit
            )
        )

    def _needed(self, designs: Sequence[Design], folds: Sequence[Fold], jobs: int) -> float:
        """The time for so many full trainings of designs like these."""
        return statistics.fmean(self.full_seconds(d, folds) for d in designs) * self.waves(jobs)


def line_up(designs: Sequence[Design], signature: Signature, most: int, limit: Cost) -> list[int]:
    """The designs, by index, that fill an ensemble in turn. One that does not fit is skipped."""
    chosen: list[int] = []
    for index in islice(cycle(range(len(designs))), most * len(designs)):
        cost = total_cost([designs[each] for each in (*chosen, index)], signature)
        fits = cost.within(limit._replace(flops=ENSEMBLE_FLOPS))
        if len(chosen) < most and (fits or not chosen):  # The winner always ships.
            chosen.append(index)
    return chosen


def ensembles(
    designs: Sequence[Design], signature: Signature, most: int, limit: Cost
) -> Iterator[list[Design]]:
    """For each design, the ensemble that ships if it wins."""
    for place, winner in enumerate(designs):
        ranked = [winner, *designs[:place], *designs[place + 1 :]]
        yield [ranked[index] for index in line_up(ranked, signature, most, limit)]
