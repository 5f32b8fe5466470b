"""What every importer yields, and the one layout in which it is written."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

LABELS_FILE = "labels.csv"


@dataclass(frozen=True)
class Imported:
    name: str
    content: bytes
    label: str
    group: str = ""
    split: str = ""


def write_imported(samples: Iterable[Imported], folder: Path) -> set[str]:
    """Write [split/]label/name and a table of labels, and return the labels that were seen."""
    rows = {}
    for sample in samples:
        relative = Path(sample.split, sample.label, sample.name)
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(sample.content)
        # Keyed by path, because some copies of an archive hold a second copy inside.
        rows[relative] = {
            "image": relative.as_posix(),
            "label": sample.label,
            "group": sample.group,
            "split": sample.split,
        }
    table = sorted(rows.values(), key=lambda row: row["image"])
    columns = [name for name in ("image", "label", "group", "split") if any(r[name] for r in table)]
    with (folder / LABELS_FILE).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)
    return {row["label"] for row in table}
