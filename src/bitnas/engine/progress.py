"""What a running search tells its caller."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    phase: str
    trials: int  # done
    trial_limit: int | None
    best_f1: float | None  # on validation images
    seconds_left: float | None


class Observer:
    """Prints messages to stderr and ignores progress. The command line's draws it."""

    def say(self, message: str) -> None:
        print(message, file=sys.stderr)

    def show(self, progress: Progress) -> None:
        pass
