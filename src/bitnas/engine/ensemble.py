"""The networks that are shipped as one model, with their calibration."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load, save

from bitnas.engine.finalists import Finalist
from bitnas.engine.scoring import Scorer
from bitnas.engine.trial import Trial
from bitnas.errors import DamagedFile, UserError
from bitnas.model.calibration import Calibration, Logits
from bitnas.model.card import WEIGHTS_FILE
from bitnas.space import Cost, Signature, StoredDesign, total_cost
from bitnas.training.jobs import Member, Rows

# From 2, a member lacks the weights that it shares with its source, and they have unequal shares.
WEIGHTS_FORMAT = 2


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

    def cost(self, signature: Signature) -> Cost:
        return total_cost((member.design for member in self.members), signature)

    def to_safetensors(self) -> bytes:
        arrays = {
            f"{index}.{name}": value
            for index, member in enumerate(self.members)
            for name, value in member.weights.items()
        }
        designs = [asdict(member.design) for member in self.members]
        shares = [member.share for member in self.members]
        facts = {"format": WEIGHTS_FORMAT, "designs": designs, "shares": shares}
        return save(arrays, {"bitnas": json.dumps(facts)})


def stored_members(content: bytes, title: str) -> list[Member]:
    """What `to_safetensors` wrote, the winner first, without the shares. `title` names it."""
    try:
        arrays = load(content)
        # The library reads the metadata only from a file.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        facts = json.loads(header["__metadata__"]["bitnas"])
        if facts["format"] > WEIGHTS_FORMAT:
            raise UserError(f"{title} was written by a newer bitnas. Upgrade bitnas.")
        designs = TypeAdapter(list[StoredDesign]).validate_python(facts["designs"])
        members = [Member(design, {}) for design in designs]
        for key, array in arrays.items():
            index, name = key.split(".", 1)
            members[int(index)].weights[name] = array
    except (SafetensorError, LookupError, ValueError):
        raise DamagedFile(f"{title}'s {WEIGHTS_FILE}", "Restore it, or search again.") from None
    return members


def weighted(shares: Sequence[tuple[Finalist, float]], scorer: Scorer) -> Ensemble:
    """The finalists' predictions are for the same rows."""
    rows = shares[0][0].rows
    logits = np.sum([share * each.logits for each, share in shares], axis=0)
    members = [Member(each.trial.design, each.weights, share) for each, share in shares]
    trials = [each.trial for each, _ in shares]
    return Ensemble(trials, members, scorer.calibrate(rows, logits), rows, logits)


def average(finalists: Sequence[Finalist], scorer: Scorer) -> Ensemble:
    return weighted([(each, 1 / len(finalists)) for each in finalists], scorer)
