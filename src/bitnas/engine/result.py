"""What a search hands back."""

from dataclasses import dataclass, field
from pathlib import Path

from bitnas.model.evidence import RecallTarget
from bitnas.model.metrics import Evaluation
from bitnas.space import StoredDesign
from bitnas.tracking.judged import judged_lines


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
    shows_skill: bool = True  # False if nothing shows it to be better than guessing
    required_recall: RecallTarget | None = None
    versions_judged: int = 0  # by this test split, when this one was registered
    notes: tuple[str, ...] = ()  # on how the search went
    # For one image on one thread, measured on the shipped graph. None if 0.1.0 stored the result.
    latency_ms: float | None = field(default=None, compare=False)

    @property
    def model(self) -> str:
        """This version, as `bitnas.load` and the commands take it. `name` is the champion."""
        return f"{self.name}/{self.version}"

    @property
    def test(self) -> dict[str, float]:
        """`test_f1`, `test_f1_low`, `test_f1_high` and so on. Empty with no test split."""
        return self.evaluation.flat("test_") if self.evaluation else {}

    def verdict(self) -> list[str]:
        """What was found, in words."""
        networks = f"{self.members} networks" if self.members > 1 else "one network"
        trials = f"{self.trials:,} trials" if self.trials > 1 else "1 trial"
        speed = f"{self.latency_ms:.3g} ms" if self.latency_ms else f"{self.flops / 1e6:.1f} MFLOPs"
        lines = [
            f"The best of {trials} is {self.name} version {self.version}:",
            f"{networks}, {self.parameters:,} parameters, {speed} an image.",
            "",
        ]
        if self.evaluation:
            classes = f"of {len(self.classes):,} classes"
            if len(self.classes) == 2:
                classes = f"with {self.classes[1]} as the positive class"
            lines.append(f"On the test images, {classes}:")
            lines += [f"  {line}".rstrip() for line in self.evaluation.lines()]
        else:
            lines.append("There is no test split, so there is no test score.")
        asides = self.remarks() + self.warnings()
        return [*lines, "", *asides] if asides else lines

    def warnings(self) -> list[str]:
        """What should stop someone from relying on the model."""
        lines = [] if self._keeps_its_recall() else self._recall_lines()
        if not self.shows_skill and not self.champion:
            lines.append(
                "This model ranks images no better than guessing, in validation and on any test, "
                f"so it was not made the champion. To use it anyway, name it as {self.model}, or "
                f"run: bitnas promote {self.model} --force"
            )
        return lines

    def remarks(self) -> list[str]:
        recall = self._recall_lines() if self._keeps_its_recall() else []
        return [*self.notes, *recall, *judged_lines(self.versions_judged)]

    def _recall_lines(self) -> list[str]:
        tested = self.evaluation.metrics.get("recall") if self.evaluation else None
        return [" ".join(self.required_recall.lines(tested))] if self.required_recall else []

    def _keeps_its_recall(self) -> bool:
        target = self.required_recall
        return target is None or (
            target.assured and self.test.get("test_recall", 1) >= target.recall
        )
