"""What the stages leave in results/NAME, and the record that they hand on."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from bitnas.storage import read_versioned, write_whole

FORMAT_VERSION = 1
_RECORD_FILE = "search.json"


def results_folder(name: str) -> Path:
    folder = Path("results", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_json(file: Path, content: object) -> None:
    write_whole(file, f"{json.dumps(content, indent=2)}\n".encode())


@dataclass(frozen=True)
class SearchRecord:
    """All that later stages need, so that the test images are read once, by the search."""

    version: int
    run_id: str
    trials: int
    parameters: int
    best_so_far: list[float]
    classes: Sequence[str]
    threshold: float
    test_labels: list[int]
    test_probabilities: list[float] | list[list[float]]  # with more than two classes, of each
    test_groups: list[int]
    data_digest: str | None = None  # the version's; 0.1.0 wrote none

    def save(self, name: str) -> None:
        write_json(results_folder(name) / _RECORD_FILE, {"format": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def load(cls, name: str) -> Self:
        return read_versioned(
            results_folder(name) / _RECORD_FILE,
            FORMAT_VERSION,
            lambda stored: cls(**{key: stored[key] for key in stored.keys() - {"format"}}),
            f"Run `dvc repro search@{name}`.",
        )
