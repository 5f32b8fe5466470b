"""Searches against a fine-tuned ResNet-18 and a linear head on DINOv2, each as a whole command.

    python -m benchmarks.quality [--splits ...] [--contenders ...] [--development] [--seeds N]

Every result is kept, so a stopped run goes on where it was. The tables show all kept results.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.datasets import PROJECTS, SPLITS, without_test
from benchmarks.quality.standings import FIRST_RELEASE, THEIR_SEEDS, kept_runs, print_standings
from benchmarks.results import CHECKOUT, RESULTS, remembered
from benchmarks.searches import fetch_backbones, measured, run_search, weights_file
from bitnas.model.metrics import evaluate

FEW_TEST_IMAGES = 200
RESNET = ("resnet", "timm/resnet18.a1_in1k")
PEERS = {
    "resnet-10m": (*RESNET, "--seconds", 600),
    "resnet-2m": (*RESNET, "--seconds", 120),
    "resnet-30s": (*RESNET, "--seconds", 30),
    "dinov2": ("dinov2", "timm/vit_small_patch14_dinov2.lvd142m"),
}
SEARCHES = {
    "default": (),
    "30s": ("--time", "30s"),
    "1.5M": ("--max-params", 1_500_000),
    "550k": ("--max-params", 550_000),
    "scratch": ("--pretrained", "none"),
    FIRST_RELEASE: (),
}
ON_REQUEST = {
    "15s": ("--time", "15s"),
    "1m": ("--time", "1m"),
    "2m": ("--time", "2m"),
}
CONTENDERS = [*PEERS, *SEARCHES, *ON_REQUEST]


def run_peer(split, script, repository, *options):
    command = [sys.executable, "-m", f"benchmarks.quality.peers.{script}", *split.arguments]
    with tempfile.TemporaryDirectory() as folder:
        result, cost = measured([*command, "--weights", weights_file(repository), *options], folder)
    return {"test": evaluate(**result.pop("predictions")).flat("test_")} | result | cost


def measure(name, contender, seed, development, checkout):
    print(f"Running {contender} on {name}, seed {seed}", file=sys.stderr)
    split = without_test(SPLITS[name]) if development else SPLITS[name]
    if contender in PEERS:
        return run_peer(split, *PEERS[contender])
    fetch_backbones()
    options = (SEARCHES | ON_REQUEST)[contender]
    with tempfile.TemporaryDirectory() as project:
        result = run_search(split, project, *options, "--seed", seed, checkout=checkout)
        if (contender, seed, development) == ("default", 0, False):
            shutil.rmtree(PROJECTS / name, ignore_errors=True)
            shutil.copytree(project, PROJECTS / name)
    return result


def wanted_runs(options):
    """Seed by seed, so that the table is whole as early as can be. A peer runs once."""
    for seed, contender, name in product(range(options.seeds), options.contenders, options.splits):
        split = SPLITS[name]
        if seed and (contender in PEERS or len(split.rows("test")) >= FEW_TEST_IMAGES):
            continue
        if contender != FIRST_RELEASE or split.positive:  # It took only two classes.
            yield name, contender, seed


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--splits", nargs="+", choices=SPLITS, default=list(SPLITS))
    add("--contenders", nargs="*", choices=CONTENDERS, help="with no names, only print the tables")
    add("--development", action="store_true", help="test on a quarter of train instead")
    add("--seeds", type=int, choices=range(1, THEIR_SEEDS + 1), default=THEIR_SEEDS)
    add("--first-release", type=Path, metavar="CHECKOUT", help="a checkout of bitnas 0.1.0")
    add("--refresh", action="store_true", help="repeat the searches that other code made")
    add("--results", type=Path, default=RESULTS, metavar="FOLDER")
    options = parser.parse_args()
    if options.contenders is None:
        usual = [*PEERS, *SEARCHES]
        options.contenders = [c for c in usual if c != FIRST_RELEASE or options.first_release]
    release = options.first_release
    # Without this check, Python would quietly import the installed bitnas in its place.
    if FIRST_RELEASE in options.contenders and not (release and (release / "src/bitnas").is_dir()):
        parser.error(f"{FIRST_RELEASE} needs --first-release, a folder that holds src/bitnas")
    return options


def main():
    options = parse_options()
    folder = options.results / ("development" if options.development else "quality")
    failed = []
    for name, contender, seed in wanted_runs(options):
        checkout = options.first_release.resolve() if contender == FIRST_RELEASE else CHECKOUT
        try:
            remembered(
                f"{name}-{contender}-{seed}",
                partial(measure, name, contender, seed, options.development, checkout),
                of_bitnas=contender not in PEERS,
                checkout=checkout,
                folder=folder,
                refresh=options.refresh,
            )
        except subprocess.CalledProcessError:
            failed.append(f"{contender} on {name}, seed {seed}")

    print_standings(kept_runs(CONTENDERS, folder))
    if failed:
        sys.exit(f"These failed, and the next run will try them again: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
