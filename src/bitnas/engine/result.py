"""What a search hands back."""

from dataclasses import dataclass
from pathlib import Path

from bitnas.model.metrics import Evaluation
from bitnas.space import StoredDesign


@dataclass(frozen=True)
class SearchResult:
    name: str
    version: int | None  # None for the runs of a comparison, which register nothing
    champion: bool
    run_id: str
    report: Path | None
    classes: tuple[str, ...]  # of two: negative, positive
    trials: int
    best_so_far: list[float]  # validation F1 after each trial
    design: StoredDesign  # the winner's
    members: int  # networks in the shipped model
    parameters: int
    flops: int  # for one image, over all members and views
    threshold: float
    validation_f1: float  # the winner's; optimistic, since it was chosen for it
    evaluation: Evaluation | None  # on the test split, if there is one

    @property
    def test(self) -> dict[str, float]:
        """`test_f1`, `test_f1_low`, `test_f1_high` and so on. Empty with no test split."""
        return self.evaluation.flat("test_") if self.evaluation else {}
