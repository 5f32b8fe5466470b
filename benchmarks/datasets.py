"""The benchmark splits. The archives are found through the environment variable BITNAS_DATA."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bitnas.data.folds import assign_folds
from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings

HERE = Path(__file__).parent.resolve()
WORK = HERE / ".work"


class Split(NamedTuple):
    name: str
    archive_name: str
    positive: str
    labels: Path

    @property
    def archive(self):
        if not os.environ.get("BITNAS_DATA"):
            sys.exit("Set BITNAS_DATA to the folder that holds the archives (docs/benchmarks.md).")
        return Path(os.environ["BITNAS_DATA"], self.archive_name).resolve()

    def load(self, image_size=None):
        settings = DataSettings(labels=self.labels, positive=self.positive, image_size=image_size)
        return prepare(self.archive, settings, state=WORK / "mlruns", name=None)


SPLITS = {
    name: Split(name, archive, positive, HERE / "splits" / f"{name}.csv")
    for name, archive, positive in (
        ("stenosis_antczak", "stenosis_antczak.zip", "positive"),
        ("marmot_formulas", "marmot_formula_patches.zip", "formula"),
        ("marmot_tables", "marmot_table_patches.zip", "table"),
        ("pneumonia_balanced", "pneumonia_128.zip", "PNEUMONIA"),
        ("pneumonia_official", "pneumonia_128.zip", "PNEUMONIA"),
    )
}


def without_test(split):
    """The split with a quarter of its `train` side standing in for the test, which is left out."""
    part = split.load().development
    held_out = dict(zip(part.names, assign_folds(part.labels, part.groups, 4, 0) == 0, strict=True))
    with split.labels.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["image"] in held_out]
    path = WORK / f"{split.name}-development.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            row | {"split": ("train", "test")[int(held_out[row["image"]])]} for row in rows
        )
    return split._replace(labels=path)


def run_search(split, *options):
    """`bitnas search` in an empty folder. Its JSON result, with the whole command's seconds."""
    command = [sys.executable, "-m", "bitnas", "search", split.archive, "--labels", split.labels]
    command += ["--positive", split.positive, "--json", *options]
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        output = subprocess.check_output(list(map(str, command)), cwd=folder)
        return json.loads(output) | {"seconds": time.monotonic() - started}


def remembered(name, measure):
    """The JSON result of `measure()`, kept so that a stopped benchmark goes on where it was."""
    path = WORK / "results" / f"{name}.json"
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())
