"""Kills searches in every step, and checks that nothing is lost or done twice. Linux only.

    python -m benchmarks.soak [--kills 50] [OPTION=VALUE ...]

Each search is killed and resumed until it ends, and must then have given the very model of an
unbroken search. Every step gets an equal share of the kills, each at a random moment of it. The
options are those of `bitnas.search`. A stopped soak goes on after its last whole search.

A search is a fork of this process, and its workers are forks of one that has imported torch.
Otherwise nine tenths of the time would go on imports.
"""

import argparse
import gc
import hashlib
import json
import math
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, closing
from itertools import pairwise
from pathlib import Path

import mlflow.pyfunc  # noqa: F401
import psutil

import bitnas
import bitnas.engine.run
from benchmarks.results import RESULTS, source_digest
from bitnas.coordinator.search import run_search
from bitnas.engine.progress import Observer
from bitnas.settings import SearchSettings
from bitnas.space.pretrained import BACKBONES
from bitnas.workers import launcher, local
from bitnas.workers.worker import Worker
from tests.searches import check_whole, finished_trials, wait_until
from tests.support import write_class_folders

OPTIONS = {"name": "soak", "trials": 12, "epochs": 1, "workers": 1, "device": "cpu"}
OPTIONS |= {"pretrained": BACKBONES[0].model, "seed": 1}
KILLS_A_STEP = 4  # in one search, at most
FORK = multiprocessing.get_context("fork")


class Forked:
    """`work(send)` in a process of its own, so that this one has no threads or open databases."""

    def __init__(self, work, project):
        def main():
            os.chdir(project)
            work(sending.send)

        self._messages, sending = FORK.Pipe(duplex=False)
        self._process = FORK.Process(target=main)
        self._process.start()
        sending.close()

    def __iter__(self):
        try:
            while True:
                yield self._messages.recv()
        except EOFError:
            self._process.join()
            assert self._process.exitcode in (0, -9), "see the traceback above"

    def kill(self):
        self._process.kill()
        self._process.join()
        return self._process.exitcode == -9


class Announcing(Observer):
    """Sends each step's name and the time, as it begins."""

    def __init__(self, send):
        self._send, self._step = send, None

    def say(self, message):
        pass

    def show(self, progress):
        if progress.phase not in (self._step, "Waiting for workers"):
            self._step = progress.phase
            self._send((self._step, time.monotonic()))


class Soak:
    def __init__(self, scratch, options):
        self._data = write_class_folders(scratch / "data", per_class=40, size=12)
        self._scratch, self._settings = scratch, SearchSettings.parse(**options)
        self._parent_of_workers = _share_one_launcher()
        gc.freeze()
        project = self.new_project()
        starts = [*self._search(project), ("", time.monotonic())]
        self.seconds = Counter()
        for (step, start), (_, end) in pairwise(starts):
            self.seconds[step] += end - start
        self._trials = _outcomes(project)
        self._model = self._whole_model(project)

    def new_project(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def kill_in(self, step, project, rng):
        """The step in which the kill really fell, or None if the search ended first."""
        before, search = finished_trials(project, "soak"), self._search(project)
        if not any(begun == step for begun, _ in search):
            return None
        time.sleep(rng.uniform(0, self.seconds[step]))
        was_running = search.kill()
        fell_in = [step, *(begun for begun, _ in search)][-1]
        wait_until(lambda: not self._parent_of_workers.children())
        assert finished_trials(project, "soak")[: len(before)] == before, "a trial was lost"
        list(Forked(self._check_champion, project))
        return fell_in if was_running else None

    def finish(self, project):
        """Run the search to its end. Returns how it differs from the unbroken one, if it does."""
        list(self._search(project))
        model = self._whole_model(project)
        for ours, unbroken in zip(_outcomes(project), self._trials, strict=True):
            if ours != unbroken:
                return f"trial {ours}, not {unbroken}"
        return None if model == self._model else "the same trials, but another model"

    def _search(self, project):
        def search(send):
            run_search(self._data, self._settings, Announcing(send), time.monotonic())

        return Forked(search, project)

    def _check_champion(self, _):
        try:
            champion = bitnas.load("soak")
        except bitnas.UserError as error:
            assert re.search("no (model called|versions|champion)", str(error)), error
        else:
            assert all(each.label for each in champion.predict(self._data))

    def _whole_model(self, project):
        def check(send):
            check_whole(project, "soak", len(self._trials))
            assert not list(project.glob("mlruns/studies/**/*.partial")), "a draft was left"
            send(hashlib.sha256(bitnas.load("soak").graph).hexdigest())

        (model,) = Forked(check, project)
        return model


def _outcomes(project):
    trials = finished_trials(project, "soak")
    return sorted((trial["number"], trial["key"], trial["fitness"]) for trial in trials)


def _share_one_launcher():
    shared = launcher.Launcher()
    shared.close = lambda: None
    local.Launcher = lambda: shared
    with closing(Worker(shared)) as worker:
        return psutil.Process(worker.call(os.getppid))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("options", nargs="*", metavar="OPTION=VALUE")
    arguments = parser.parse_args()
    options = OPTIONS | dict(option.split("=", 1) for option in arguments.options)
    file, setting = RESULTS / "soak.json", {"source": source_digest(), "options": options}
    tally = json.loads(file.read_text()) if file.exists() else {}
    if not setting.items() <= tally.items():
        tally = setting | {"searches": 0, "differing": 0, "kills": {}}
    kills = tally["kills"] = Counter(tally["kills"])

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        soak = Soak(Path(scratch), options)
        share = math.ceil(arguments.kills / len(soak.seconds))
        while any(kills[step] < share for step in soak.seconds):
            project, rng = soak.new_project(), random.Random(tally["searches"])
            ahead = [step for step in soak.seconds for _ in range(KILLS_A_STEP)]
            while due := [step for step in ahead if kills[step] < share]:
                if not (fell_in := soak.kill_in(due[0], project, rng)):
                    break
                kills[fell_in] += 1
                ahead = ahead[max(ahead.index(due[0]), _place(ahead, fell_in)) + 1 :]
            if difference := soak.finish(project):
                tally["differing"] += 1
                print(f"The next search ended with {difference}.")
            tally["searches"] += 1
            file.write_text(json.dumps(tally) + "\n")
            print(f"Search {tally['searches']} is whole. Kills so far: {dict(kills)}", flush=True)
    print(f"{kills.total()} kills of {tally['searches']} searches lost nothing.")
    if tally["differing"]:
        sys.exit(f"{tally['differing']} of them ended otherwise than an unbroken search.")


def _place(steps, step):
    return steps.index(step) if step in steps else 0


if __name__ == "__main__":
    main()
