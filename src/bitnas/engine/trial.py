"""What is remembered of a finished trial."""

import time
from typing import Literal

from pydantic import BaseModel

from bitnas.space import Design, Signature, StoredDesign
from bitnas.tracking.runs import TrialRecord


class Trial(BaseModel):
    number: int
    bits: dict[str, int]
    design: StoredDesign  # as trained, which may be smaller than the bits ask for
    key: str  # the same for all trials that would be the same training
    outcome: Literal["trained", "cached", "stopped early", "failed"]
    fitness: float | None
    metrics: dict[str, float]
    loss_curve: list[float] = []
    early_auc: float | None = None
    pace: float | None = None  # seconds taken, over seconds by the cost model
    error: str | None = None
    reusable: bool = False  # by a later trial with the same key
    started: float
    ended: float

    def repeated(self, number: int, bits: dict[str, int], started: float) -> "Trial":
        """A later trial that would be the same training, and takes this one's result."""
        return Trial(
            number=number,
            bits=bits,
            design=self.design,
            key=self.key,
            outcome="failed" if self.outcome == "failed" else "cached",
            fitness=self.fitness,
            metrics=self.metrics | {"seconds": 0.0},
            loss_curve=self.loss_curve,
            error=self.error,
            started=started,
            ended=time.time(),
        )

    def record(self) -> TrialRecord:
        string = "".join(map(str, self.bits.values()))
        fitness = {} if self.fitness is None else {"fitness": self.fitness}
        return TrialRecord(
            number=self.number,
            family=self.design.family,
            params={"bits": string, **self.design.fields()},
            metrics=self.metrics | fitness,
            loss_curve=self.loss_curve,
            outcome=self.outcome,
            error=self.error,
            started=self.started,
            ended=self.ended,
        )


def size_of(design: Design, signature: Signature, core_pace: float) -> dict[str, float]:
    cost = design.cost(signature)
    return {
        "parameters": cost.parameters,
        "flops": cost.flops,
        "latency_ms": core_pace * cost.latency,
    }


def ranked(trials: list[Trial]) -> list[Trial]:
    """Fully trained trials from best to worst. Of equals, the earlier wins."""
    trained = (trial for trial in trials if trial.outcome == "trained")
    return sorted(trained, key=lambda trial: (-(trial.fitness or 0), trial.number))


def paces(trials: list[Trial]) -> list[tuple[str, float]]:
    return [(trial.design.family, trial.pace) for trial in trials if trial.pace]


def best_so_far(trials: list[Trial]) -> list[float]:
    """The best validation F1 after each trial."""
    curve = [0.0]
    for trial in sorted(trials, key=lambda trial: trial.number):
        # A trial that was stopped early may have been scored on only some of the images.
        f1 = trial.metrics["f1"] if trial.outcome == "trained" else 0.0
        curve.append(max(curve[-1], f1))
    return curve[1:]


def size_front(trials: list[Trial]) -> list[Trial]:
    """The trials that no smaller one matches in F1, smallest first."""
    front: list[Trial] = []
    for trial in sorted(ranked(trials), key=lambda t: (t.metrics["parameters"], -t.metrics["f1"])):
        if not front or trial.metrics["f1"] > front[-1].metrics["f1"]:
            front.append(trial)
    return front
