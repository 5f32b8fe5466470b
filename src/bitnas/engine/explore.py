"""Trained trials: ask the sampler, train on the workers, tell it the result."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bitnas.engine.clock import Clock
from bitnas.engine.dispatch import Answer
from bitnas.engine.mixing import Mixer
from bitnas.engine.plan import Planner
from bitnas.engine.scoring import Scorer
from bitnas.engine.state import SearchFolder
from bitnas.engine.study import Proposal, Study
from bitnas.engine.trainings import Trainings
from bitnas.engine.trial import Trial, paces, size_of
from bitnas.errors import BitnasError
from bitnas.space import Design, Family, Headed
from bitnas.training.jobs import Diverged, Trained, TrainingFailed

TRIALS_BEFORE_STOPPING_EARLY = 4
FAILURES_BEFORE_GIVING_UP = 30
LEAST_BATCH = 6
# So many fine-tunings that cannot be within the limits use up one turn of their family.
MISFITS_A_TURN = 8
# By whether time may run out, which fails all that wait. Workers idle at the end of each batch.
RANDOM_BATCH = {True: 10, False: 50}


@dataclass
class _Asked:
    number: int
    bits: dict[str, int]
    design: Design
    key: str
    started: float


class Rival(NamedTuple):
    """The frozen features that trainings have to improve on."""

    mixer: Mixer
    settle: Callable[[Proposal], None]  # scores a proposal that needs no training
    with_best_taps: Callable[[Headed], Headed]


class Exploration:
    def __init__(
        self,
        study: Study,
        plan: Planner,
        trainings: Trainings,
        scorer: Scorer,
        folder: SearchFolder,
        clock: Clock,
        rival: Rival | None = None,
    ) -> None:
        self._rival, self._probing, self._misfits = rival, False, 0
        self._study, self._plan, self._trainings = study, plan, trainings
        self._scorer, self._folder, self._clock = scorer, folder, clock
        self._results = {trial.key: trial for trial in self._study.finished if trial.reusable}
        # The first of each list is being trained; the others are repeats that wait for it.
        self._waiting: dict[str, list[_Asked]] = {}
        self._queue: list[_Asked] = []
        self._leaders = self._study.leaders()
        # The sampler then sees results in an order that does not depend on timing.
        self._in_batches = self._plan.preset.faithful or not self._plan.timed
        self._batch_size = max(LEAST_BATCH, 2 * plan.workers)

    def run(self, *, probing: bool = False) -> None:
        """With `probing`, only until each family has had one training."""
        self._probing = probing
        dispatcher = self._trainings.dispatcher
        for proposal in self._study.interrupted():
            self._admit(proposal)
        if self._in_batches and self._study.asked % self._batch_size and self._wants_more():
            self._ask_batch()  # the rest of one that was being asked when the search was killed
        while self._waiting or self._wants_more():
            if self._in_batches and not self._waiting:
                self._ask_batch()
            elif self._queue and dispatcher.has_room:
                self._start(self._queue.pop(0))
            elif not self._in_batches and dispatcher.has_room and self._wants_more():
                self._admit(self._study.ask(self._next_family()))
            else:
                dispatcher.wait()
            dispatcher.tick()
        if not self._has_model:
            # Nothing here is worth resuming, and the same command should try afresh.
            self._folder.erase()
            errors = [trial.error for trial in self._study.finished]
            raise BitnasError(
                f"None of the {len(errors)} trials could be trained. "
                f"The commonest reason: {max(errors, key=errors.count)}."
            )

    @property
    def _has_model(self) -> bool:
        return bool(self._leaders or self._rival)

    def _trainings_of(self, family: Family) -> int:
        designs = [waiting[0].design for waiting in self._waiting.values()]
        designs += [trial.design for trial in self._study.finished]
        forfeited = self._misfits // MISFITS_A_TURN if family.headed else 0
        return forfeited + sum(each.trains and each.family == family.name for each in designs)

    def _next_family(self) -> Family:
        """Families take turns, but one that has added to the frozen features gets three."""
        paying = {
            trial.design.family for trial in self._leaders if trial.metrics.get("gain", 0) > 0
        }
        return min(
            self._plan.preset.families,
            key=lambda family: self._trainings_of(family) / (3 if family.name in paying else 1),
        )

    def _wants_more(self) -> bool:
        if self._study.asked >= (self._plan.trials or math.inf):
            return False
        if self._probing:
            return not all(self._trainings_of(family) for family in self._plan.preset.families)
        if not self._has_model:
            # However short the time, there has to be a model.
            hopeless = len(self._study.finished) >= FAILURES_BEFORE_GIVING_UP
            if hopeless or not self._waiting:
                return not hopeless
        shortest = 0 if self._plan.preset.fixed_epochs else self._plan.trial_seconds() / 3
        return self._window() > shortest

    def _window(self) -> float:
        """The seconds until the finals have to start."""
        if not self._plan.timed:
            return math.inf
        designs = [trial.design for trial in self._leaders]
        if self._rival and not any(trial.metrics["gain"] > 0 for trial in self._leaders):
            return self._clock.left_to_train  # There would be no finals.
        return self._clock.left_to_train - self._plan.seconds_for_finals(designs)

    def _ask_batch(self) -> None:
        if self._plan.preset.faithful:
            count = self._study.independent_trials(
                self._next_family(), RANDOM_BATCH[self._plan.timed]
            )
        else:
            count = self._batch_size - self._study.asked % self._batch_size
        if self._plan.trials:
            count = min(count, self._plan.trials - self._study.asked)
        # Beside frozen features, whose turn it is depends on what the last proposal came to.
        proposals = (self._study.ask(self._next_family()) for _ in range(count))
        for proposal in proposals if self._rival else list(proposals):
            self._admit(proposal)
        # The dearest go first, so that no straggler runs alone; but last if time may run out.
        self._queue.sort(
            key=lambda asked: self._plan.full_seconds(asked.design, self._plan.folds.trial),
            reverse=not self._plan.timed,
        )

    def _admit(self, proposal: Proposal) -> None:
        number, family, bits = proposal
        wanted = family.space.decode(bits)
        if self._rival and isinstance(wanted, Headed):
            wanted = self._rival.with_best_taps(wanted)
        design = self._plan.fit(wanted) if wanted.trains else wanted
        fits = design.cost(self._plan.signature).within(self._plan.preset.limit)
        if self._rival and family.headed and not (design.trains and fits):
            self._misfits += design.trains
            return self._rival.settle(proposal)
        key = design.key(self._plan.signature, self._plan.full_epochs(design))
        asked = _Asked(number, bits, design, key, time.time())
        if asked.key in self._results:
            self._repeat(asked, self._results[asked.key])
        elif asked.key in self._waiting:
            self._waiting[asked.key].append(asked)
        else:
            self._waiting[asked.key] = [asked]
            self._queue.append(asked)

    def _early_bar(self, asked: _Asked) -> float | None:
        """Hopeless means over twice the ranking errors that good trials had at the same point."""
        if self._plan.preset.fixed_epochs:
            return None
        before = asked.number - asked.number % self._batch_size if self._in_batches else math.inf
        earlier = (trial for trial in self._study.finished if trial.number < before)
        alike = (trial for trial in earlier if trial.design.family == asked.design.family)
        known = [trial.early_auc for trial in alike if trial.early_auc is not None]
        if len(known) < TRIALS_BEFORE_STOPPING_EARLY:
            return 0.0
        return float(1 - 2 * (1 - np.quantile(known, 0.75)) - 0.01)

    def _start(self, asked: _Asked) -> None:
        plan, window, then = self._plan, self._window(), partial(self._finish, asked)
        asked.started = time.time()
        if window <= 0 and self._has_model:
            return then(TrainingFailed("the time ran out before it could start"))
        seconds, bar = min(plan.trial_seconds(), max(window, 0.01)), self._early_bar(asked)
        least_epochs = 0.0 if self._rival else plan.least_epochs()
        self._trainings.start(
            plan,
            asked.design,
            plan.folds.trial,
            seconds,
            asked.key,
            then,
            least_auc=bar,
            least_epochs=least_epochs,
        )

    def _finish(self, asked: _Asked, answer: Answer) -> None:
        plan = self._plan
        size = size_of(asked.design, plan.signature, self._folder.state.core_pace or 1.0)
        facts: dict[str, Any]
        if isinstance(answer, TrainingFailed):
            facts = {"outcome": "failed", "fitness": None, "metrics": size, "error": str(answer)}
        else:
            fitness, metrics = self._scorer.assess(answer.rows, answer.logits)
            if self._rival:
                metrics["gain"] = self._rival.mixer.weigh(answer.rows, answer.logits).gain
            facts = {
                "outcome": "stopped early" if answer.stopped_early else "trained",
                "fitness": fitness,
                "metrics": metrics | size | {"seconds": answer.seconds, "epochs": answer.epochs},
                "loss_curve": answer.loss_curve,
                "early_auc": answer.early_auc,
            }
            if not answer.stopped_early:
                modelled = plan.model_seconds(asked.design, plan.folds.trial, answer.epochs)
                facts["pace"] = answer.seconds / modelled
                self._folder.keep(f"trial-{asked.number}", answer)
        # A lost worker or a lack of memory may not happen again.
        reusable = isinstance(answer, Trained | Diverged)
        trial = Trial(**vars(asked), **facts, reusable=reusable, ended=time.time())
        if reusable:
            self._results[asked.key] = trial
        self._study.tell(trial)
        for repeat in self._waiting.pop(asked.key)[1:]:
            self._repeat(repeat, trial)

        workers = self._trainings.dispatcher.workers.expected()
        self._plan = plan.knowing(workers, paces(self._study.finished))
        earlier, self._leaders = self._leaders, self._study.leaders()
        for beaten in (*earlier, trial):
            if beaten not in self._leaders:
                self._folder.discard(f"trial-{beaten.number}")

    def _repeat(self, asked: _Asked, first: Trial) -> None:
        self._study.tell(first.repeated(asked.number, asked.bits, asked.started))
