"""Runs the real `bitnas search`, whole or with one part taken out, and watches it.

python -m benchmarks.searches VARIANT search DATA [options]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import joblib
import psutil
from safetensors import safe_open

from bitnas.space import Space
from bitnas.space.scratch import EXTENDED_SPACE, PAPER_SPACE, ScratchDesign


def _with(**changes):
    return lambda preset: replace(preset, families=(replace(preset.families[0], **changes),))


VARIANTS = {
    "only-29-bits": _with(space=Space(ScratchDesign, PAPER_SPACE.fields, EXTENDED_SPACE.fixed)),
    "plain-sgd": _with(space=EXTENDED_SPACE.fixing({"optimiser": "sgd"})),
    "no-starts": _with(starts=()),
    "no-finals": lambda preset: replace(preset, finalists=0, members=1),
}


def family_megabytes(first):
    """The proportional set size, which counts a page that processes share once."""
    family = [first, *first.children(recursive=True)]
    return sum(each.memory_full_info().pss for each in family) / 1e6


def watch(command, cwd):
    """Run a command. Its output, its seconds, and the peak megabytes of all its processes."""
    started, peak = time.monotonic(), 0
    # A limit on threads would hold back the baseline alone.
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    arguments = list(map(str, command))
    with subprocess.Popen(arguments, cwd=cwd, env=environment, stdout=subprocess.PIPE) as process:
        first = psutil.Process(process.pid)
        while process.returncode is None:
            with suppress(psutil.Error):
                peak = max(peak, family_megabytes(first))
            seconds = time.monotonic() - started
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=min(2, 0.1 + seconds / 10))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return output, time.monotonic() - started, peak


def run_search(split, *options, variant=None, keep_in=None):
    """Search in an empty folder. The JSON result, with its trials and what it cost."""
    program = ["benchmarks.searches", variant] if variant else ["bitnas"]
    command = [sys.executable, "-m", *program, "search", split.archive, "--labels", split.labels]
    command += ["--positive", split.positive, "--name", split.name, "--json", *options]
    with tempfile.TemporaryDirectory() as folder:
        output, seconds, megabytes = watch(command, folder)
        from tests.searches import finished_trials  # Its imports would slow a variant's start.

        trials = finished_trials(Path(folder), split.name)
        trainings = [trial["metrics"].get("seconds", 0) for trial in trials]
        for file in Path(folder).glob("mlruns/studies/*/*/round-*.safetensors"):
            with safe_open(file, "numpy") as final:
                trainings.append(json.loads(final.metadata()["facts"])["seconds"])
        if keep_in:
            shutil.rmtree(keep_in, ignore_errors=True)
            shutil.copytree(folder, keep_in)
    result = json.loads(output)
    return {key: result[key] for key in ("test", "design", "members", "parameters", "flops")} | {
        "seconds": seconds,
        "training_seconds": sum(trainings),
        "peak_megabytes": megabytes,
        "trials": [
            {
                "bits": "".join(map(str, trial["bits"].values())),
                "outcome": trial["outcome"],
                "fitness": trial["fitness"],
            }
            for trial in sorted(trials, key=lambda trial: trial["number"])
        ],
    }


def share_spent_training(run):
    """Of all the cores' time during a `run_search`."""
    return run["training_seconds"] / run["seconds"] / joblib.cpu_count()


if __name__ == "__main__":
    from bitnas.cli import main
    from bitnas.engine import presets

    whole, change = presets.preset_for, VARIANTS[sys.argv.pop(1)]
    presets.preset_for = lambda settings: change(whole(settings))
    main()
