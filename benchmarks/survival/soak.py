"""Kills searches in every step, and checks that nothing is lost or done twice. Linux only.

    python -m benchmarks.survival.soak [--kills 50] [OPTION=VALUE ...]

Each search is killed and resumed until it ends, and must then have given the very model of an
unbroken search. Every step gets an equal share of the kills, each at a random moment of it. The
options are those of `bitnas.search`. A stopped soak goes on after its last whole search.
Searches take turns at the two families, since one extracts features and the other has finals.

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

OPTIONS = {"name": "soak", "trials": 12, "epochs": 1, "workers": 1, "device": "cpu", "seed": 1}
FAMILIES = ({"pretrained": BACKBONES[0].model}, {"pretrained": "none"})
KILLS_A_STEP = 5  # in one search, at most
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

    def is_silent_for(self, seconds):
        return not self._messages.poll(seconds)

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
    def __init__(self, scratch, data, options, parent_of_workers):
        self._data, self._parent_of_workers = data, parent_of_workers
        self._scratch, self._settings = scratch, SearchSettings.parse(**options)
        project = self.new_project()
        starts = [*self._search(project), ("", time.monotonic())]
        self.seconds = Counter()
        for (step, start), (_, end) in pairwise(starts):
            self.seconds[step] += end - start
        self._trials = _outcomes(project)
        self._model = self._whole_model(project)

    def new_project(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def kill_in(self, steps, project, rng):
        """Kill it in one of `steps`. Returns where the kill fell, or None if it ended first."""
        before, search = finished_trials(project, "soak"), self._search(project)
        for step, _ in search:
            if step in steps:
                is_hit = search.is_silent_for(rng.uniform(0, self.seconds[step]))
                # A step's length changes with the load, and with what earlier runs left to do.
                self.seconds[step] *= 1.1 if is_hit else 0.7
                if is_hit:
                    break
        else:
            return None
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
        data = write_class_folders(Path(scratch, "data"), per_class=40, size=12)
        parent_of_workers = _share_one_launcher()
        gc.freeze()
        soaks = [Soak(scratch, data, family | options, parent_of_workers) for family in FAMILIES]
        share = math.ceil(arguments.kills / len({step for soak in soaks for step in soak.seconds}))
        while wanted := [soak for soak in soaks if any(kills[s] < share for s in soak.seconds)]:
            soak = wanted[tally["searches"] % len(wanted)]
            project, rng = soak.new_project(), random.Random(tally["searches"])
            most = {step: min(share, kills[step] + KILLS_A_STEP) for step in soak.seconds}
            while step := soak.kill_in([s for s in most if kills[s] < most[s]], project, rng):
                kills[step] += 1
            if difference := soak.finish(project):
                tally["differing"] += 1
                print(f"The next search ended with {difference}.")
            tally["searches"] += 1
            file.write_text(json.dumps(tally) + "\n")
            print(f"Search {tally['searches']} is whole. Kills so far: {dict(kills)}", flush=True)
    print(f"{kills.total()} kills of {tally['searches']} searches lost nothing.")
    if tally["differing"]:
        sys.exit(f"{tally['differing']} of them ended otherwise than an unbroken search.")


if __name__ == "__main__":
    main()
