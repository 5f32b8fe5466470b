"""Progress on the terminal while a search runs, and stopping it cleanly."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.status import Status
from rich.text import Text

from bitnas.engine.progress import Observer, Progress

# Where stderr is a log file, a line this often shows that the search is alive.
_LOG_SECONDS = 15


class _Display(Observer):
    def __init__(self, console: Console, status: Status) -> None:
        self._console, self._status = console, status
        self._logged = ("", 0.0)

    def say(self, message: str) -> None:
        self._console.print(Text(message), soft_wrap=True)

    def show(self, progress: Progress) -> None:
        facts = []
        if progress.trials:
            limit = f"/{progress.trial_limit}" if progress.trial_limit else ""
            facts.append(f"{progress.trials}{limit} trials")
        if progress.best_f1 is not None:
            facts.append(f"best validation F1 {progress.best_f1:.3f}")
        if progress.seconds_left is not None:
            facts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
        line = " | ".join([progress.phase, *facts])
        phase, logged = self._logged
        if self._console.is_terminal:
            self._status.update(Text(line))
        elif progress.phase != phase or time.monotonic() - logged > _LOG_SECONDS:
            self._logged = (progress.phase, time.monotonic())
            self.say(line)


@contextmanager
def live_progress() -> Iterator[Observer]:
    received = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    console = Console(stderr=True)
    try:
        with console.status("Starting", refresh_per_second=4) as status:
            yield _Display(console, status)
    except BaseException:
        # An interrupt inside an import or a library's clean-up can come out as any error.
        if not received:
            raise
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        sys.exit(128 + received[0])
