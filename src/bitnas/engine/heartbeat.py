"""Shows a search's progress, and notes the time used so that a killed one resumes with the rest."""

import time
from collections.abc import Callable

from bitnas.engine.clock import Clock
from bitnas.engine.progress import Observer, Progress
from bitnas.engine.state import SearchFolder
from bitnas.engine.trial import Trial, best_so_far

_BEAT_SECONDS = 0.5


class Heartbeat:
    def __init__(
        self,
        observer: Observer,
        clock: Clock,
        folder: SearchFolder,
        trials: list[Trial],
        is_queued: Callable[[], bool],
    ) -> None:
        """`trials` grows as the search goes on. Time that passes while `is_queued` is free."""
        self._observer, self._clock, self._folder = observer, clock, folder
        self._trials, self._is_queued = trials, is_queued
        self._phase = "Waiting for workers"
        self._last = time.monotonic()

    def enter(self, phase: str) -> None:
        self._phase = phase
        self.beat(at_once=True)

    def beat(self, *, at_once: bool = False) -> None:
        since = time.monotonic() - self._last
        if since < _BEAT_SECONDS and not at_once:
            return
        self._last += since
        if self._is_queued():
            self._clock.refund(since)
        self._folder.note(spent=self._clock.spent)
        self._observer.show(
            Progress(
                self._phase,
                len(self._trials),
                self._folder.round.budget.trials,
                best_so_far(self._trials)[-1] if self._trials else None,
                self._clock.left if self._clock.timed else None,
            )
        )
