"""The time that a search has used, over all the commands that ran it."""

import math
import time


class Clock:
    def __init__(
        self, seconds: float | None, spent_before: float, started: float, finishing: float
    ) -> None:
        """`finishing` is kept back, for what follows the last training."""
        self.timed = seconds is not None
        self.finishing = finishing
        self._seconds = seconds or math.inf
        self._origin = started - spent_before

    def refund(self, seconds: float) -> None:
        self._origin += seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self._origin

    @property
    def left(self) -> float:
        return max(0.0, self._seconds - self.spent)

    @property
    def left_to_train(self) -> float:
        return max(0.0, self.left - self.finishing)
