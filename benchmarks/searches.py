"""Runs whole commands, such as the real `bitnas search`, and watches what they cost."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from benchmarks.results import CHECKOUT
from bitnas.space.pretrained import BACKBONES

FROM_SCRATCH = ("--pretrained", "none", "--max-params", 550_000)
_KEPT = ("test", "design", "members", "parameters", "flops", "latency_ms", "trials", "notes")


def family_megabytes(first):
    """The proportional set size, which counts a page that processes share once."""
    family = [first, *first.children(recursive=True)]
    return sum(each.memory_full_info().pss for each in family) / 1e6


def watch(command, cwd, checkout=CHECKOUT, **variables):
    """Run a command. Its output, its seconds, and the peak megabytes of all its processes."""
    started, peak = time.monotonic(), 0
    # A limit on threads would hold back the baseline alone.
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    environment |= variables
    environment.pop("MLFLOW_TRACKING_URI", None)
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [checkout / "src", checkout]))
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


def measured(command, cwd, checkout=CHECKOUT):
    """The JSON that a command prints last, and what it cost with no cache but the weights."""
    from huggingface_hub.constants import HF_HUB_CACHE

    busy = psutil.cpu_percent(0.5) / 100
    with tempfile.TemporaryDirectory() as empty:
        caches = {"XDG_CACHE_HOME": empty, "HF_HUB_CACHE": HF_HUB_CACHE}
        output, seconds, megabytes = watch(command, cwd, checkout, **caches)
    cost = {"seconds": seconds, "peak_megabytes": megabytes, "busy_before": busy}
    return json.loads(output.splitlines()[-1]), cost


def run_search(split, project, *options, checkout=CHECKOUT):
    return search_data(project, *split.arguments, "--name", split.name, *options, checkout=checkout)


def search_data(project, *arguments, checkout=CHECKOUT):
    """Search in the folder `project`. The result, and what it cost."""
    command = [sys.executable, "-m", "bitnas", "search", *arguments, "--json"]
    result, cost = measured(command, project, checkout)
    return {key: result[key] for key in _KEPT if key in result} | cost


def weights_file(repository, revision=None):
    """Downloaded now if need be, so that no timed command waits for it."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors", revision=revision)
    if isinstance(cached, str):
        return cached
    return hf_hub_download(repository, "model.safetensors", revision=revision)


def fetch_backbones():
    return {each.source: weights_file(each.source.name, each.source.revision) for each in BACKBONES}
