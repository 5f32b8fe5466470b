"""The benchmark splits. The archives are found through the environment variable BITNAS_DATA."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings

HERE = Path(__file__).parent.resolve()
WORK = HERE / ".work"


class Split(NamedTuple):
    name: str
    archive_name: str
    positive: str

    @property
    def archive(self):
        if not os.environ.get("BITNAS_DATA"):
            sys.exit("Set BITNAS_DATA to the folder that holds the archives (docs/benchmarks.md).")
        return Path(os.environ["BITNAS_DATA"], self.archive_name).resolve()

    @property
    def labels(self):
        return HERE / "splits" / f"{self.name}.csv"

    def load(self, image_size=None):
        settings = DataSettings(labels=self.labels, positive=self.positive, image_size=image_size)
        return prepare(self.archive, settings, state=WORK / "mlruns", name=None)


SPLITS = {
    split.name: split
    for split in (
        Split("stenosis_antczak", "stenosis_antczak.zip", "positive"),
        Split("marmot_formulas", "marmot_formula_patches.zip", "formula"),
        Split("marmot_tables", "marmot_table_patches.zip", "table"),
        Split("pneumonia_balanced", "pneumonia_128.zip", "PNEUMONIA"),
        Split("pneumonia_official", "pneumonia_128.zip", "PNEUMONIA"),
    )
}
