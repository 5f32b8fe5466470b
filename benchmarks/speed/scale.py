"""Every command and the Python API, on a tiny input and on ten times the usual size.

    python -m benchmarks.speed.scale [FOLDER]

The large project has 50,000 images, and a store with 50 searches and a 2,000-trial study.
With a FOLDER, the projects are built there once and kept.
"""

import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.results import machine
from benchmarks.searches import FROM_SCRATCH, watch
from benchmarks.speed.ceiling import search_with_stand_ins
from benchmarks.speed.prepare import write_images
from tests.serving.tools import running
from tests.support import BITNAS, free_port

SIZES = {"tiny": (60, 2, 6), "large": (50_000, 50, 2_000)}  # images, searches, trials
IN_PYTHON = "import bitnas; bitnas.load('many').predict('images')"


def build(project, images, searches, trials):
    write_images(project / "images", range(images), (64, 64), "L", ".png")
    write_images(project / "few", range(images, images + 60), (64, 64), "L", ".png")
    with contextlib.chdir(project):
        for seed in range(searches):
            search_with_stand_ins(Path("few"), name="many", trials=6, seed=seed)
        search_with_stand_ins(Path("few"), name="long", trials=trials)


def time_commands(project, searches, trials):
    """Title to seconds and peak megabytes."""
    scratch = " ".join(map(str, FROM_SCRATCH))
    long = f"search few --name long --pretrained none --epochs 1 --trials {trials}"
    commands = {
        "--help": "--help",
        "inspect": "inspect images",
        "search --time 1m, from scratch": f"search images --time 1m {scratch}",
        "search, finished before": long,
        "search, one more trial": long.replace(str(trials), str(trials + 1)),
        "predict, one image": f"predict many {next(project.glob('few/no/*'))}",
        "predict, all images": "predict many images",
        "evaluate": "evaluate many images",
        "promote": f"promote many --version {searches} --force",
        "export": "export many model.onnx",
        "init": "init images",
    }
    figures = {}
    for title, words in commands.items():
        figures[title] = watch([*BITNAS, *words.split()], project)[1:]
        print(f"{title}: {figures[title][0]:.1f} s", file=sys.stderr)
    figures["load and predict in Python"] = watch([sys.executable, "-c", IN_PYTHON], project)[1:]
    for server in ("serve many", "ui"):
        port, started = free_port(), time.monotonic()
        command = [*BITNAS, *server.split(), "--port", port]
        health = f"http://127.0.0.1:{port}/health"
        with contextlib.chdir(project), running(command, health, project / "server.log"):
            figures[f"{server.split()[0]}, until it answers"] = time.monotonic() - started, None
    return figures


def main():
    columns = []
    with tempfile.TemporaryDirectory() as scratch:
        for size, (images, searches, trials) in SIZES.items():
            built, project = Path(*sys.argv[1:] or [scratch], size), Path(scratch, f"{size}-copy")
            if not built.exists():
                unfinished = built.resolve().with_suffix(".partial")
                shutil.rmtree(unfinished, ignore_errors=True)
                build(unfinished, images, searches, trials)
                unfinished.rename(built)
            shutil.copytree(built, project)
            columns.append(time_commands(project, searches, trials))
    print(f"{machine()}\n\n| Command | {' | '.join(SIZES)} |\n|---|---|---|")
    for title in columns[0]:
        cells = (
            f"{seconds:.1f} s" + (f", {megabytes:.0f} MB" if megabytes and seconds > 1 else "")
            for seconds, megabytes in (column[title] for column in columns)
        )
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
