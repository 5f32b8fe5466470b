"""The benchmark splits. The archives are found through the environment variable BITNAS_DATA."""

import csv
import os
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent.resolve()
WORK = HERE / ".work"
PROJECTS = WORK / "projects"  # the folder of the first seed's default search on each split
QUARTERS = 4


class Split(NamedTuple):
    name: str
    archive_name: str
    positive: str | None  # None with more than two classes
    labels: Path

    @property
    def archive(self):
        if not os.environ.get("BITNAS_DATA"):
            sys.exit("Set BITNAS_DATA to the folder that holds the archives (docs/benchmarks.md).")
        return Path(os.environ["BITNAS_DATA"], self.archive_name).resolve()

    @property
    def arguments(self):
        """The data, as `bitnas search` and the peers take it."""
        positive = ["--positive", self.positive] if self.positive else []
        return [self.archive, "--labels", self.labels, *positive]

    def rows(self, side):
        with self.labels.open(newline="") as file:
            return [row for row in csv.DictReader(file) if row["split"] == side]

    def load(self, image_size=None):
        from bitnas.data.prepare import prepare  # The peers are not charged for this import.
        from bitnas.settings import DataSettings

        settings = DataSettings(labels=self.labels, positive=self.positive, image_size=image_size)
        return prepare(self.archive, settings, state=WORK / "mlruns", name=None)


SPLITS = {
    name: Split(name, archive, positive, HERE / "splits" / f"{name}.csv")
    for name, archive, positive in (
        ("stenosis_antczak", "stenosis_antczak.zip", "positive"),
        ("skin_lesions", "skin_lesions.zip", "mpox"),
        ("ants_bees", "ants_bees.zip", "bees"),
        ("magnetic_tiles", "magnetic_tiles.zip", "defect"),
        ("marmot_formulas", "marmot_formula_patches.zip", "formula"),
        ("marmot_tables", "marmot_table_patches.zip", "table"),
        ("pneumonia_balanced", "pneumonia_128.zip", "PNEUMONIA"),
        ("trash", "trash.zip", None),
        ("pneumonia_official", "pneumonia_128.zip", "PNEUMONIA"),
    )
}
# Errors are summed over these. No validation can see the shift of the official test X-rays.
SUMMED = [name for name, split in SPLITS.items() if split.positive and name != "pneumonia_official"]


def without_test(split, quarter=0):
    """The split with a quarter of its `train` side standing in for the test, which is left out."""
    from bitnas.data.splits.folds import assign_folds

    part = split.load().development
    quarters = assign_folds(part.labels, part.groups, QUARTERS, 0)
    held_out = dict(zip(part.names, quarters == quarter, strict=True))
    rows = [row for row in split.rows("train") if row["image"] in held_out]
    path = WORK / f"{split.name}-development-{quarter}.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            row | {"split": ("train", "test")[int(held_out[row["image"]])]} for row in rows
        )
    return split._replace(labels=path)
