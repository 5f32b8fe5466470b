"""From the best trials to the networks that are shipped: retry, choose, refit, calibrate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from statistics import fmean

import numpy as np

from bitnas.engine.context import Context
from bitnas.engine.dispatch import Answer
from bitnas.engine.plan import REFITTING, RETRYING, UNTIMED_REFIT, UNTIMED_TRIAL
from bitnas.engine.trial import Trial
from bitnas.errors import BitnasError
from bitnas.model.calibration import Calibration, Logits
from bitnas.space import Design, Shape, lay_out
from bitnas.training.jobs import Diverged, Fold, Member, Rows, Trained, Weights

# More members are added only while the model stays this cheap: a tenth of a ResNet-18's
# FLOPs at 128 pixels.
ENSEMBLE_FLOPS = 120e6
UNTIMED_MEMBERS = 2
_MOST_THREADS = 4
_FITNESS_NOISE = 0.25  # over the root of the number of predictions
# A training that time cut to under this share of its trial's epochs is not used.
_LEAST_EPOCHS = 0.5


@dataclass(frozen=True)
class Champion:
    winner: Trial
    members: list[Member]
    refitted: bool
    calibration: Calibration
    rows: Rows  # of the out-of-fold predictions
    logits: Logits


@dataclass(frozen=True)
class _Finalist:
    trial: Trial
    weights: Weights
    rows: Rows
    logits: Logits


def size_of(designs: list[Design], image: Shape) -> tuple[int, int]:
    """The parameters of an ensemble, and its FLOPs for one image."""
    layouts = [lay_out(design, image) for design in designs]
    flops = (len(design.views) * each.flops for design, each in zip(designs, layouts, strict=True))
    return sum(layout.parameters for layout in layouts), sum(flops)


def line_up(designs: list[Design], image: Shape, most: int, max_params: float) -> list[int]:
    """The designs, by index, that fill an ensemble in turn. One that does not fit is skipped."""
    chosen: list[int] = []
    for index in islice(cycle(range(len(designs))), most * len(designs)):
        parameters, flops = size_of([designs[each] for each in (*chosen, index)], image)
        fits = parameters <= max_params and flops <= ENSEMBLE_FLOPS
        if len(chosen) < most and (fits or not chosen):  # The winner always ships.
            chosen.append(index)
    return chosen


def ensembles(
    designs: list[Design], image: Shape, most: int, max_params: float
) -> Iterator[list[Design]]:
    """For each design, the ensemble that ships if it wins."""
    for place, winner in enumerate(designs):
        team = [winner, *designs[:place], *designs[place + 1 :]]
        yield [team[index] for index in line_up(team, image, most, max_params)]


def seconds_for_finals(context: Context, leaders: list[Design]) -> float:
    """The time to set aside: the finals' share, or less if these designs need less."""
    if not context.preset.finalists:
        return 0.0
    total = context.folder.round.training_seconds or 0.0
    retrying, refitting = RETRYING * total, REFITTING * total
    if leaders:
        retry = _needed(context, leaders, context.folds.retry, context.preset.finalists)
        retrying, refitting = min(retrying, retry), min(refitting, _refit_needs(context, leaders))
    return retrying + refitting


def hold_finals(context: Context) -> Champion:
    context.enter("Retrying the finalists")
    finalists = _retry(context, context.leaders())
    team = _choose_team(context, finalists)

    context.enter("Refitting the winner")
    refitted = _refit(context, team)
    if refitted:
        members = [member for member, _ in refitted]
        team = [finalist for _, finalist in refitted]
    else:
        members, team = [Member(team[0].trial.design, team[0].weights)], team[:1]

    rows, logits = team[0].rows, _mean_logits(team)
    calibration = context.calibrate(rows, logits)
    if context.settings.min_recall:
        labels = context.development.labels[rows]
        calibration = calibration.with_recall(context.settings.min_recall, logits, labels)
    return Champion(team[0].trial, members, bool(refitted), calibration, rows, logits)


def _retry(context: Context, trials: list[Trial]) -> list[_Finalist]:
    """Score the best trials again on other folds, where their luck does not follow them."""
    state = context.folder.round
    if state.finalists is None:
        count = len(trials)
        if context.clock.timed and count > 1:
            # Fewer finalists are better than retries much shorter than the trials were.
            took = max(trial.metrics["seconds"] for trial in trials)
            waves = int(_retry_seconds(context) / took + 0.3)
            count = min(count, max(2, waves * context.workers.expected()) if waves else 1)
        state.finalists = [trial.number for trial in trials[:count]]
    trials = [trial for trial in trials if trial.number in state.finalists]

    firsts = [context.folder.kept(f"trial-{trial.number}") for trial in trials]
    retries: list[Trained | None] = [None] * len(trials)
    if len(trials) > 1 and context.folds.retry:
        named = {f"retry-{trial.number}": trial for trial in trials}
        retries = _train_all(context, named, context.folds.retry, _retry_seconds(context))
    finalists = []
    for trial, first, retry in zip(trials, firsts, retries, strict=True):
        if first and (retry or not any(retries)):
            runs = [first, retry] if retry else [first]
            rows = np.concatenate([run.rows for run in runs])
            logits = np.concatenate([run.logits for run in runs])
            finalists.append(_Finalist(trial, first.weights, rows, logits))
    if not finalists:
        raise BitnasError(f"Files are missing from {context.folder.path}. Delete it to start over.")
    return finalists


def _retry_seconds(context: Context) -> float:
    if not context.clock.timed:
        return UNTIMED_TRIAL
    left = context.clock.left_to_train
    refit = _refit_needs(context, [trial.design for trial in context.leaders()])
    return max(left * RETRYING / (RETRYING + REFITTING), left - refit)


def _choose_team(context: Context, finalists: list[_Finalist]) -> list[_Finalist]:
    """Designs that differ make different mistakes, so a larger team wins unless clearly worse."""

    def fitness(team: list[_Finalist]) -> float:
        return context.assess(team[0].rows, _mean_logits(team))[0]

    finalists = sorted(finalists, key=lambda finalist: -fitness([finalist]))
    teams = [finalists[:size] for size in range(len(finalists), 0, -1)]
    scores = [fitness(team) for team in teams]
    good_enough = max(scores) - _FITNESS_NOISE / math.sqrt(len(finalists[0].rows))
    return next(team for team, score in zip(teams, scores, strict=True) if score >= good_enough)


def _refit(context: Context, team: list[_Finalist]) -> list[tuple[Member, _Finalist]]:
    """Train on every development image, as many members as time and size allow."""
    state, folds = context.folder.round, (context.folds.everything,)
    if state.members is None:
        state.members = _member_count(context, team)
    designs = [finalist.trial.design for finalist in team]
    order = line_up(designs, context.image, state.members, context.settings.max_params or math.inf)
    chosen = [team[index] for index in order]
    named = {f"refit-{k}-{each.trial.number}": each.trial for k, each in enumerate(chosen)}
    seconds = context.clock.left_to_train if context.clock.timed else UNTIMED_REFIT
    return [
        (Member(finalist.trial.design, trained.weights), finalist)
        for finalist, trained in zip(
            chosen, _train_all(context, named, folds, seconds), strict=True
        )
        if trained
    ]


def _member_count(context: Context, team: list[_Finalist]) -> int:
    """How many there is time for."""
    if not context.preset.finalists:
        return 0
    designs = [finalist.trial.design for finalist in team]
    count = UNTIMED_MEMBERS
    if context.clock.timed:
        # Another member gains more than training beyond the ordinary length does.
        ordinary = [replace(design, length=min(design.length, 1.0)) for design in designs]
        wave = _needed(context, ordinary, (context.folds.everything,), 1)
        count = context.workers.expected() * max(1, round(context.clock.left_to_train / wave))
    return min(count, context.preset.members)


def _train_all(
    context: Context, trials: dict[str, Trial], folds: tuple[Fold, ...], seconds: float
) -> list[Trained | None]:
    """Train what an earlier command has not. With a time limit, `seconds` is for all of them."""
    folder, dispatcher = context.folder, context.dispatcher
    names = {name: f"round-{len(folder.state.rounds)}-{name}" for name in trials}
    missing = [name for name in trials if folder.kept(names[name]) is None]
    lost: set[str] = set()  # A training whose worker was lost gets one more try.
    folder.save()
    deadline = context.clock.spent + seconds
    spare_cores = context.workers.expected() // max(len(missing), 1) if context.clock.timed else 1
    threads = min(max(spare_cores, 1), _MOST_THREADS)

    def keep(name: str, answer: Answer) -> None:
        least_epochs = _LEAST_EPOCHS * trials[name].metrics["epochs"]
        if isinstance(answer, Trained) and answer.epochs >= least_epochs:
            folder.keep(names[name], answer)
        elif not isinstance(answer, Trained | Diverged) and name not in lost:
            lost.add(name)
            missing.append(name)

    while missing or dispatcher.busy:
        if missing and dispatcher.has_room:
            if context.clock.timed:
                seconds = max(deadline - context.clock.spent, 0.01) / _waves(context, len(missing))
            name = missing.pop(0)
            job = context.job(trials[name].design, folds, seconds, name)
            dispatcher.start(replace(job, threads=threads), partial(keep, name))
        else:
            dispatcher.wait()
    return [folder.kept(name) for name in names.values()]


def _refit_needs(context: Context, leaders: list[Design]) -> float:
    """The time to refit as many of these designs as a model has room for, whichever wins."""
    max_params = context.settings.max_params or math.inf
    return max(
        _needed(context, members, (context.folds.everything,), len(members))
        for members in ensembles(leaders, context.image, context.preset.members, max_params)
    )


def _needed(context: Context, designs: list[Design], folds: tuple[Fold, ...], jobs: int) -> float:
    """The time for so many full trainings of designs like these."""
    return fmean(context.full_seconds(design, folds) for design in designs) * _waves(context, jobs)


def _waves(context: Context, jobs: int) -> int:
    return math.ceil(jobs / context.workers.expected())


def _mean_logits(team: list[_Finalist]) -> Logits:
    logits: Logits = np.mean([finalist.logits for finalist in team], axis=0)
    return logits
