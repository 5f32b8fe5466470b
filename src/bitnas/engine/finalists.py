"""From the best trials to the networks that are shipped: retry, choose, refit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bitnas.engine.clock import Clock
from bitnas.engine.dispatch import Answer
from bitnas.engine.plan import Planner, line_up
from bitnas.engine.state import SearchFolder
from bitnas.engine.trainings import Trainings
from bitnas.engine.trial import Trial
from bitnas.model.calibration import Logits
from bitnas.space import Cost
from bitnas.training.jobs import Diverged, Fold, Rows, Trained, Weights

_MOST_THREADS = 4
_FITNESS_NOISE = 0.25  # over the root of the number of predictions
# A training that time cut to under this share of its trial's epochs is not used.
_LEAST_EPOCHS = 0.5


@dataclass(frozen=True)
class Finalist:
    trial: Trial
    weights: Weights
    rows: Rows  # of its out-of-fold predictions
    logits: Logits


def mean_logits(finalists: list[Finalist]) -> Logits:
    logits: Logits = np.mean([finalist.logits for finalist in finalists], axis=0)
    return logits


def choose(finalists: list[Finalist], judge: Callable[[Rows, Logits], float]) -> list[Finalist]:
    """The best few, best first. They make different mistakes, so more win unless clearly worse."""

    def fitness(chosen: list[Finalist]) -> float:
        return judge(chosen[0].rows, mean_logits(chosen))

    finalists = sorted(finalists, key=lambda finalist: -fitness([finalist]))
    options = [finalists[:size] for size in range(len(finalists), 0, -1)]
    scores = [fitness(option) for option in options]
    good_enough = max(scores) - _FITNESS_NOISE / math.sqrt(len(finalists[0].rows))
    return next(option for option, s in zip(options, scores, strict=True) if s >= good_enough)


@dataclass(frozen=True)
class Finals:
    plan: Planner
    trainings: Trainings
    folder: SearchFolder
    clock: Clock

    def retry(self, leaders: list[Trial]) -> list[Finalist]:
        """Score the best trials again on other folds, where their luck does not follow them."""
        designs, left = [trial.design for trial in leaders], self.clock.left_to_train
        if (numbers := self.folder.round.finalists) is None:
            took = max(trial.metrics["seconds"] for trial in leaders)
            count = self.plan.finalist_count(designs, took, left)
            numbers = [trial.number for trial in leaders[:count]]
            self.folder.note_round(finalists=numbers)
        trials = [trial for trial in leaders if trial.number in numbers]
        firsts = self._first_trainings(trials)

        retries: list[Trained | None] = [None] * len(trials)
        if len(trials) > 1 and self.plan.folds.retry:
            named = {f"retry-{trial.number}": trial for trial in trials}
            seconds = self.plan.retry_seconds(designs, self.clock.left_to_train)
            retries = self._train_all(named, self.plan.folds.retry, seconds)
        # Without the best trial's retry, the others' would drop it for no fault of its own.
        if not retries[0]:
            retries = [None] * len(trials)
        finalists = []
        for trial, first, retry in zip(trials, firsts, retries, strict=True):
            if first and (retry or not any(retries)):
                runs = [first, retry] if retry else [first]
                rows = np.concatenate([run.rows for run in runs])
                logits = np.concatenate([run.logits for run in runs])
                finalists.append(Finalist(trial, first.weights, rows, logits))
        return finalists

    def refit(self, chosen: list[Finalist], limit: Cost) -> list[Finalist]:
        """Train on every development image, as many members as time and size allow."""
        plan, designs = self.plan, [finalist.trial.design for finalist in chosen]
        if (count := self.folder.round.members) is None:
            count = plan.member_count(designs, self.clock.left_to_train)
            self.folder.note_round(members=count)
        members = [chosen[k] for k in line_up(designs, plan.signature, count, limit)]
        named = {f"refit-{k}-{each.trial.number}": each.trial for k, each in enumerate(members)}
        seconds = plan.refit_seconds(self.clock.left_to_train)
        refits = self._train_all(named, (plan.folds.everything,), seconds)
        return [
            Finalist(member.trial, refit.weights, member.rows, member.logits)
            for member, refit in zip(members, refits, strict=True)
            if refit
        ]

    def cut_down(self, trial: Trial, limit: Cost) -> Finalist | None:
        """The trial's design within a tighter limit, trained anew. None if it cannot be."""
        plan = self.plan
        design = plan.preset.shrunk(trial.design, plan.signature, limit)
        if design == trial.design:
            return None
        trial = trial.model_copy(update={"design": design})
        name = f"cut-{design.key(plan.signature, 0)}"
        (run,) = self._train_all({name: trial}, plan.folds.trial, plan.trial_seconds())
        return Finalist(trial, run.weights, run.rows, run.logits) if run else None

    def _first_trainings(self, trials: list[Trial]) -> list[Trained | None]:
        """What the trials left, or the same trainings again where those files are lost."""
        kept = [self.folder.kept(f"trial-{trial.number}") for trial in trials]
        lost = {trial.key: trial for trial, first in zip(trials, kept, strict=True) if not first}
        seconds = self.plan.trial_seconds() * (self.plan.waves(len(lost)) if self.plan.timed else 1)
        again = iter(self._train_all(lost, self.plan.folds.trial, seconds))
        return [first or next(again) for first in kept]

    def _train_all(
        self, trials: dict[str, Trial], folds: tuple[Fold, ...], seconds: float
    ) -> list[Trained | None]:
        """Train what an earlier command has not. With a time limit, `seconds` is for all."""
        plan, folder, dispatcher = self.plan, self.folder, self.trainings.dispatcher
        files = {name: f"round-{len(folder.state.rounds)}-{name}" for name in trials}
        missing = [name for name in trials if folder.kept(files[name]) is None]
        lost: set[str] = set()  # A training whose worker was lost gets one more try.
        deadline = self.clock.spent + seconds
        spare_cores = plan.workers // max(len(missing), 1) if plan.timed else 1
        threads = min(max(spare_cores, 1), _MOST_THREADS)

        def keep(name: str, answer: Answer) -> None:
            least_epochs = _LEAST_EPOCHS * trials[name].metrics["epochs"]
            if isinstance(answer, Trained) and answer.epochs >= least_epochs:
                folder.keep(files[name], answer)
            elif not isinstance(answer, Trained | Diverged) and name not in lost:
                lost.add(name)
                missing.append(name)

        while missing or dispatcher.busy:
            if missing and dispatcher.has_room:
                if plan.timed:
                    seconds = max(deadline - self.clock.spent, 0.01) / plan.waves(len(missing))
                name = missing.pop(0)
                design, then = trials[name].design, partial(keep, name)
                self.trainings.start(plan, design, folds, seconds, name, then, threads=threads)
            else:
                dispatcher.wait()
        return [folder.kept(file) for file in files.values()]
