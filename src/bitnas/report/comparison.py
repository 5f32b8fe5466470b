"""The paper's comparison of samplers, written as Markdown, CSV and a figure."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class RunOutcome:
    sampler: str
    run: int  # run k has the same seed and split for every sampler
    best_so_far: list[float]
    test_f1: float | None


@dataclass
class Comparison:
    files: list[Path]
    markdown: str
    metrics: dict[str, float]
