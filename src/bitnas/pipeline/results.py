"""What the stages leave in results/NAME, and the record that they hand on."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from bitnas.errors import UserError

FORMAT_VERSION = 1
_RECORD_FILE = "search.json"


def results_folder(name: str) -> Path:
    folder = Path("results", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_json(file: Path, content: object) -> None:
    file.write_text(json.dumps(content, indent=2) + "\n")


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
    test_probabilities: list[float]
    test_groups: list[int]

    def save(self, name: str) -> None:
        write_json(results_folder(name) / _RECORD_FILE, {"format": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def load(cls, name: str) -> Self:
        file = results_folder(name) / _RECORD_FILE
        try:
            content = json.loads(file.read_bytes())
        except (OSError, ValueError):
            raise UserError(
                f"{file} is missing or damaged. Run `dvc repro search@{name}`."
            ) from None
        if content.pop("format") > FORMAT_VERSION:
            raise UserError(f"{file} was written by a newer bitnas. Upgrade bitnas.")
        return cls(**content)
