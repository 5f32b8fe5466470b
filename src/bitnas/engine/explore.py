"""The search proper: ask the sampler, train on the workers, tell it the result."""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bitnas.engine.clock import Clock
from bitnas.engine.dispatch import Answer
from bitnas.engine.plan import Planner
from bitnas.engine.scoring import Scorer
from bitnas.engine.state import SearchFolder
from bitnas.engine.study import Study
from bitnas.engine.trainings import Trainings
from bitnas.engine.trial import Trial, paces
from bitnas.errors import BitnasError
from bitnas.space import Design
from bitnas.training.jobs import Diverged, Trained, TrainingFailed

TRIALS_BEFORE_STOPPING_EARLY = 4
FAILURES_BEFORE_GIVING_UP = 30
LEAST_BATCH = 6
# By whether time may run out, which fails all that wait. Workers idle at the end of each batch.
RANDOM_BATCH = {True: 10, False: 50}


@dataclass
class _Asked:
    number: int
    bits: dict[str, int]
    design: Design
    key: str
    started: float


class Exploration:
    def __init__(
        self,
        study: Study,
        plan: Planner,
        trainings: Trainings,
        scorer: Scorer,
        folder: SearchFolder,
        clock: Clock,
    ) -> None:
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

    def run(self) -> None:
        dispatcher = self._trainings.dispatcher
        for number, bits in self._study.interrupted():
            self._admit(number, bits)
        if self._in_batches and self._study.asked % self._batch_size and self._wants_more():
            self._ask_batch()  # the rest of one that was being asked when the search was killed
        while self._waiting or self._wants_more():
            if self._in_batches and not self._waiting:
                self._ask_batch()
            elif self._queue and dispatcher.has_room:
                self._start(self._queue.pop(0))
            elif not self._in_batches and dispatcher.has_room and self._wants_more():
                self._admit(*self._study.ask())
            else:
                dispatcher.wait()
            dispatcher.tick()
        if not self._leaders:
            # Nothing here is worth resuming, and the same command should try afresh.
            self._folder.erase()
            errors = [trial.error for trial in self._study.finished]
            raise BitnasError(
                f"None of the {len(errors)} trials could be trained. "
                f"The commonest reason: {max(errors, key=errors.count)}."
            )

    def _wants_more(self) -> bool:
        if self._study.asked >= (self._plan.trials or math.inf):
            return False
        if not self._leaders:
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
        return self._clock.left_to_train - self._plan.seconds_for_finals(designs)

    def _ask_batch(self) -> None:
        if self._plan.preset.faithful:
            count = self._study.independent_trials(RANDOM_BATCH[self._plan.timed])
        else:
            count = self._batch_size - self._study.asked % self._batch_size
        if self._plan.trials:
            count = min(count, self._plan.trials - self._study.asked)
        for number, bits in [self._study.ask() for _ in range(count)]:
            self._admit(number, bits)
        # The dearest go first, so that no straggler runs alone; but last if time may run out.
        self._queue.sort(
            key=lambda asked: self._plan.full_seconds(asked.design, self._plan.folds.trial),
            reverse=not self._plan.timed,
        )

    def _admit(self, number: int, bits: dict[str, int]) -> None:
        design = self._plan.fit(self._study.family.space.decode(bits))
        key = design.key(self._plan.signature, self._plan.full_epochs(design))
        asked = _Asked(number, bits, design, key, time.time())
        if asked.key in self._results:
            self._repeat(asked, self._results[asked.key])
        elif asked.key in self._waiting:
            self._waiting[asked.key].append(asked)
        else:
            self._waiting[asked.key] = [asked]
            self._queue.append(asked)

    def _early_bar(self, number: int) -> float | None:
        """Hopeless means over twice the ranking errors that good trials had at the same point."""
        if self._plan.preset.fixed_epochs:
            return None
        before = number - number % self._batch_size if self._in_batches else math.inf
        earlier = (trial for trial in self._study.finished if trial.number < before)
        known = [trial.early_auc for trial in earlier if trial.early_auc is not None]
        if len(known) < TRIALS_BEFORE_STOPPING_EARLY:
            return 0.0
        return float(1 - 2 * (1 - np.quantile(known, 0.75)) - 0.01)

    def _start(self, asked: _Asked) -> None:
        plan, window, then = self._plan, self._window(), partial(self._finish, asked)
        asked.started = time.time()
        if window <= 0 and self._leaders:
            return then(TrainingFailed("the time ran out before it could start"))
        seconds, bar = min(plan.trial_seconds(), max(window, 0.01)), self._early_bar(asked.number)
        self._trainings.start(
            plan, asked.design, plan.folds.trial, seconds, asked.key, then, least_auc=bar
        )

    def _finish(self, asked: _Asked, answer: Answer) -> None:
        plan, cost = self._plan, asked.design.cost(self._plan.signature)
        size = {"parameters": cost.parameters, "flops": cost.flops}
        facts: dict[str, Any]
        if isinstance(answer, TrainingFailed):
            facts = {"outcome": "failed", "fitness": None, "metrics": size, "error": str(answer)}
        else:
            fitness, metrics = self._scorer.assess(answer.rows, answer.logits)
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
        failed = first.outcome == "failed"
        self._study.tell(
            Trial(
                **vars(asked),
                outcome="failed" if failed else "cached",
                fitness=first.fitness,
                metrics=first.metrics | {"seconds": 0.0},
                loss_curve=first.loss_curve,
                error=first.error,
                ended=time.time(),
            )
        )
