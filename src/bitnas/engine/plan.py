"""The time and trials of a search, and how the time is shared out."""

import math
import time
from typing import NamedTuple

from bitnas.threads import THREADS

# Of the time that is left once the workers are up. Finalists and refit hand back what they
# will not need.
EXPLORING, RETRYING, REFITTING = 0.4, 0.2, 0.4
FINISHING_SECONDS = 2.5
FINISHING_SHARE = 0.004
SECONDS_A_TEST_IMAGE = 0.003
# Without --time, the most that one training may cost, in seconds by the cost model.
UNTIMED_TRIAL, UNTIMED_REFIT = 20.0, 120.0


class Budget(NamedTuple):
    seconds: float | None
    trials: int | None

    def covers(self, other: "Budget") -> bool:
        pairs = zip(self, other, strict=True)
        return all((mine or math.inf) >= (theirs or math.inf) for mine, theirs in pairs)


class Clock:
    """The time that a search has used, over all the commands that ran it."""

    def __init__(
        self, budget: Budget, spent_before: float, started: float, finishing: float
    ) -> None:
        self.budget = budget
        self.timed = budget.seconds is not None
        self._origin = started - spent_before
        self._finishing = finishing

    def refund(self, seconds: float) -> None:
        self._origin += seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self._origin

    @property
    def left(self) -> float:
        return max(0.0, (self.budget.seconds or math.inf) - self.spent)

    @property
    def left_to_train(self) -> float:
        return max(0.0, self.left - self._finishing)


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
