"""The search proper: ask the sampler, train on the workers, tell it the result."""

import hashlib
import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bitnas.engine.context import Context
from bitnas.engine.dispatch import Answer
from bitnas.engine.finalists import seconds_for_finals
from bitnas.engine.plan import trial_seconds
from bitnas.engine.trial import Trial
from bitnas.errors import BitnasError
from bitnas.space import Design, lay_out, seconds_per_image, shrink
from bitnas.training.jobs import Diverged, Job, Trained, TrainingFailed

# A design is cut down until this share of an ordinary training fits in a trial.
LEAST_LENGTH = 1 / 6
ALWAYS_AFFORDABLE = 1.25  # times the cost of the first starting design
# The length given to designs whose trial ends before their own length could matter.
STANDARD_LENGTH = 2.0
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
    def __init__(self, context: Context) -> None:
        self._context = context
        self._study = context.study
        self._results = {trial.key: trial for trial in self._study.finished if trial.reusable}
        # The first of each list is being trained; the others are repeats that wait for it.
        self._waiting: dict[str, list[_Asked]] = {}
        self._queue: list[_Asked] = []
        self._leaders = context.leaders()
        # The sampler then sees results in an order that does not depend on timing.
        self._in_batches = context.preset.faithful or not context.clock.timed
        self._batch_size = max(LEAST_BATCH, 2 * context.workers.expected())

    def run(self) -> None:
        dispatcher = self._context.dispatcher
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
            self._context.tick()
        if not self._leaders:
            # Nothing here is worth resuming, and the same command should try afresh.
            self._context.folder.erase()
            errors = [trial.error for trial in self._study.finished]
            raise BitnasError(
                f"None of the {len(errors)} trials could be trained. "
                f"The commonest reason: {max(errors, key=errors.count)}."
            )

    def _wants_more(self) -> bool:
        if self._study.asked >= (self._context.settings.trials or math.inf):
            return False
        if not self._leaders:
            # However short the time, there has to be a model.
            hopeless = len(self._study.finished) >= FAILURES_BEFORE_GIVING_UP
            if hopeless or not self._waiting:
                return not hopeless
        shortest = 0 if self._context.preset.fixed_epochs else self._trial_seconds() / 3
        return self._window() > shortest

    def _window(self) -> float:
        """The seconds until the finals have to start."""
        context = self._context
        if not context.clock.timed:
            return math.inf
        designs = [trial.design for trial in self._leaders]
        return context.clock.left_to_train - seconds_for_finals(context, designs)

    def _trial_seconds(self) -> float:
        context = self._context
        if context.preset.fixed_epochs:
            return math.inf
        seconds = context.folder.round.training_seconds
        # Not at the measured pace, so that every trial has the same limit.
        epochs = context.full_epochs(replace(context.yardstick, length=LEAST_LENGTH))
        least = context.model_seconds(context.yardstick, context.folds.trial, epochs)
        return trial_seconds(seconds, context.workers.expected(), context.settings.trials, least)

    def _ask_batch(self) -> None:
        context = self._context
        if context.preset.faithful:
            count = self._study.independent_trials(RANDOM_BATCH[context.clock.timed])
        else:
            count = self._batch_size - self._study.asked % self._batch_size
        if context.settings.trials:
            count = min(count, context.settings.trials - self._study.asked)
        for number, bits in [self._study.ask() for _ in range(count)]:
            self._admit(number, bits)
        # The dearest go first, so that no straggler runs alone; but last if time may run out.
        self._queue.sort(
            key=lambda asked: context.full_seconds(asked.design, context.folds.trial),
            reverse=not context.clock.timed,
        )

    def _admit(self, number: int, bits: dict[str, int]) -> None:
        design = self._fit(self._context.preset.space.decode(bits))
        asked = _Asked(number, bits, design, self._key(design), time.time())
        if asked.key in self._results:
            self._repeat(asked, self._results[asked.key])
        elif asked.key in self._waiting:
            self._waiting[asked.key].append(asked)
        else:
            self._waiting[asked.key] = [asked]
            self._queue.append(asked)

    def _fit(self, design: Design) -> Design:
        """The design, cut down to the size limit and to what a trial has time for."""
        context, seconds = self._context, self._trial_seconds()
        epochs = context.full_epochs(replace(design, length=LEAST_LENGTH))
        images = epochs * sum(len(fold.train) for fold in context.folds.trial)
        affordable = seconds / context.pace() / images
        if not context.preset.fixed_epochs:
            # Any cheaper, and a design loses more than its extra steps win back.
            floor = ALWAYS_AFFORDABLE * seconds_per_image(context.yardstick, context.image)
            affordable = max(affordable, floor)
        design = shrink(
            design,
            context.image,
            parameters=context.settings.max_params or math.inf,
            seconds=affordable,
            keep_resolution=context.settings.image_size is not None,
        )
        if context.full_seconds(design, context.folds.trial) > seconds:
            design = replace(design, length=STANDARD_LENGTH)
        return design

    def _key(self, design: Design) -> str:
        """Names the training: designs that differ only in what has no effect share a key."""
        training = (
            lay_out(design, self._context.image),
            self._context.full_epochs(design),
            *(design.batch_size, design.learning_rate, design.optimiser, design.weight_decay),
            *(design.augmentation, design.normalisation, design.head, design.label_smoothing),
        )
        return hashlib.sha256(repr(training).encode()).hexdigest()[:16]

    def _early_bar(self, number: int) -> float | None:
        """Hopeless means over twice the ranking errors that good trials had at the same point."""
        if self._context.preset.fixed_epochs:
            return None
        before = number - number % self._batch_size if self._in_batches else math.inf
        earlier = (trial for trial in self._study.finished if trial.number < before)
        known = [trial.early_auc for trial in earlier if trial.early_auc is not None]
        if len(known) < TRIALS_BEFORE_STOPPING_EARLY:
            return 0.0
        return float(1 - 2 * (1 - np.quantile(known, 0.75)) - 0.01)

    def _start(self, asked: _Asked) -> None:
        context = self._context
        window = self._window()
        seconds = min(self._trial_seconds(), max(window, 0.01))
        asked.started = time.time()
        least_auc = self._early_bar(asked.number)
        job = context.job(asked.design, context.folds.trial, seconds, asked.key, least_auc)
        if window <= 0 and self._leaders:
            self._finish(asked, job, TrainingFailed("the time ran out before it could start"))
        else:
            context.dispatcher.start(job, partial(self._finish, asked, job))

    def _finish(self, asked: _Asked, job: Job, answer: Answer) -> None:
        context = self._context
        layout = lay_out(asked.design, context.image)
        size = {"parameters": layout.parameters, "flops": layout.flops}
        facts: dict[str, Any]
        if isinstance(answer, TrainingFailed):
            facts = {"outcome": "failed", "fitness": None, "metrics": size, "error": str(answer)}
        else:
            fitness, metrics = context.assess(answer.rows, answer.logits)
            facts = {
                "outcome": "stopped early" if answer.stopped_early else "trained",
                "fitness": fitness,
                "metrics": metrics | size | {"seconds": answer.seconds, "epochs": answer.epochs},
                "loss_curve": answer.loss_curve,
                "early_auc": answer.early_auc,
            }
            if not answer.stopped_early:
                modelled = context.model_seconds(asked.design, job.folds, answer.epochs)
                facts["pace"] = answer.seconds / modelled
                context.folder.keep(f"trial-{asked.number}", answer)
        # A lost worker or a lack of memory may not happen again.
        reusable = isinstance(answer, Trained | Diverged)
        trial = Trial(**vars(asked), **facts, reusable=reusable, ended=time.time())
        if reusable:
            self._results[asked.key] = trial
        self._tell(trial)
        for repeat in self._waiting.pop(asked.key)[1:]:
            self._repeat(repeat, trial)

        earlier, self._leaders = self._leaders, context.leaders()
        for beaten in (*earlier, trial):
            if beaten not in self._leaders:
                context.folder.discard(f"trial-{beaten.number}")

    def _repeat(self, asked: _Asked, first: Trial) -> None:
        failed = first.outcome == "failed"
        self._tell(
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

    def _tell(self, trial: Trial) -> None:
        self._study.tell(trial)
        self._context.run.log_trial(trial.record())
