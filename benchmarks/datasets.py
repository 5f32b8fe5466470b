"""The benchmark splits. The archives are found through the environment variable BITNAS_DATA."""

import csv
import os
import sys
from pathlib import Path
from typing import NamedTuple

from bitnas.data.prepare import prepare
from bitnas.data.splits.folds import assign_folds
from bitnas.settings import DataSettings

HERE = Path(__file__).parent.resolve()
WORK = HERE / ".work"
PROJECTS = WORK / "projects"  # the folder of the first seed's quality search on each split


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


def without_test(split, quarter=0):
    """The split with a quarter of its `train` side standing in for the test, which is left out."""
    part = split.load().development
    quarters = assign_folds(part.labels, part.groups, 4, 0)
    held_out = dict(zip(part.names, quarters == quarter, strict=True))
    with split.labels.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["image"] in held_out]
    path = WORK / f"{split.name}-development-{quarter}.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            row | {"split": ("train", "test")[int(held_out[row["image"]])]} for row in rows
        )
    return split._replace(labels=path)
