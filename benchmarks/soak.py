"""Kills searches at random moments, and checks that nothing is lost or done twice.

    python -m benchmarks.soak [--kills 50]

Each search is killed and resumed until it ends, and must then have given the very model of an
unbroken search. Half the kills fall anywhere in a command's life, start-up included. The others
come soon after a randomly chosen phase begins, so that the short phases get their share.
"""

import argparse
import contextlib
import random
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import bitnas
from tests.searches import Running, check_whole, finished_trials
from tests.support import write_class_folders

TRIALS = 12
PHASES = ("Reading", "Searching", "Retrying", "Refitting", "Testing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, kills, searches = random.Random(arguments.seed), Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        data = write_class_folders(Path(scratch, "data"), per_class=100, size=12)
        command = ("search", data, "--name", "soak", "--trials", TRIALS, "--epochs", 1)
        command += ("--workers", 1)
        started = time.monotonic()
        unbroken = finish(command, Path(scratch))
        lifetime = time.monotonic() - started
        while kills.total() < arguments.kills:
            searches += 1
            project = Path(scratch, f"project-{searches}")
            project.mkdir()
            while kills.total() < arguments.kills:
                phase = kill_once(command, project, rng, lifetime)
                if phase is None:
                    break
                kills[phase] += 1
            assert finish(command, project) == unbroken, "the model differs from an unbroken run's"
            print(f"Search {searches} is whole after {kills.total()} kills in all", flush=True)
    print(f"{kills.total()} kills of {searches} searches, no invariant broken: {dict(kills)}")


def kill_once(command, project, rng, lifetime):
    """The phase in which the search was killed, or None if it ended first."""
    before = finished_trials(project, "soak")
    with Running(*command, cwd=project) as run:
        if rng.random() < 0.5:
            time.sleep(rng.uniform(0, lifetime))
        else:
            awaited = rng.choice(PHASES)
            while awaited not in run.messages and run.process.poll() is None:
                if "Testing" in run.messages:
                    break
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 1.5))
        if run.process.poll() is not None:
            run.finish()
            return None
        run.kill()
    assert finished_trials(project, "soak")[: len(before)] == before, "a finished trial was lost"
    with contextlib.chdir(project):
        try:
            champion = bitnas.load("soak")
        except bitnas.UserError as error:
            assert re.search("no (model called|versions|champion)", str(error)), error
        else:
            assert all(each.label for each in champion.predict(command[1]))
    return max(PHASES, key=run.messages.rfind)


def finish(command, project):
    with Running(*command, cwd=project) as run:
        run.finish()
    check_whole(project, "soak", TRIALS)
    with contextlib.chdir(project):
        return bitnas.load("soak").graph


if __name__ == "__main__":
    main()
