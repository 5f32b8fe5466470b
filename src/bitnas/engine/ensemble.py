"""The networks that are shipped as one model, with their calibration."""

import json
from dataclasses import asdict, dataclass

from safetensors.numpy import save

from bitnas.engine.finalists import Finalist, mean_logits
from bitnas.engine.scoring import Scorer
from bitnas.engine.trial import Trial
from bitnas.model.calibration import Calibration, Logits
from bitnas.training.jobs import Member, Rows

WEIGHTS_FORMAT = 1


@dataclass(frozen=True)
class Ensemble:
    trials: list[Trial]  # each member's, the winner's first
    members: list[Member]
    calibration: Calibration
    rows: Rows  # of the out-of-fold predictions
    logits: Logits

    @property
    def winner(self) -> Trial:
        return self.trials[0]

    def to_safetensors(self) -> bytes:
        arrays = {
            f"{index}.{name}": value
            for index, member in enumerate(self.members)
            for name, value in member.weights.items()
        }
        designs = [asdict(member.design) for member in self.members]
        return save(arrays, {"bitnas": json.dumps({"format": WEIGHTS_FORMAT, "designs": designs})})


def average(finalists: list[Finalist], scorer: Scorer) -> Ensemble:
    rows, logits = finalists[0].rows, mean_logits(finalists)
    calibration = scorer.calibrate(rows, logits)
    members = [Member(each.trial.design, each.weights, 1 / len(finalists)) for each in finalists]
    return Ensemble([each.trial for each in finalists], members, calibration, rows, logits)
