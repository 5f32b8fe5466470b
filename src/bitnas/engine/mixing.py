"""What trained networks add to frozen features, judged on the images that both have predicted."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bitnas.engine.ensemble import Ensemble
from bitnas.engine.scoring import Scorer
from bitnas.model.blend import log_losses, standard_error
from bitnas.model.calibration import Floats, Logits
from bitnas.training.jobs import Rows

_SHARES = (0.25, 0.5, 0.75, 1.0)
_NOISE = 0.5  # standard errors
_LEAST_GAIN = 0.02
_LEAST_IMAGES = 20


class Mix(NamedTuple):
    share: float  # of the trained networks
    gain: float  # the part of the frozen loss that it takes off, less noise
    loss: float
    frozen_loss: float
    trained_loss: float


@dataclass(frozen=True)
class Mixer:
    frozen: Ensemble
    scorer: Scorer
    groups: Rows

    def weigh(self, rows: Rows, logits: Logits) -> Mix:
        common, here, theirs = self._align(rows, logits)
        if len(common) < _LEAST_IMAGES:
            return Mix(0.0, -1.0, np.inf, 0.0, np.inf)
        labels, ours = self.scorer.labels[common], self.frozen.logits[here]

        def calibrated(logits: Logits) -> Floats:
            return self.scorer.calibrate(common, logits).applied(logits)

        # Both are calibrated on these very images, so that neither has an edge.
        frozen, trained = calibrated(ours), calibrated(theirs)
        before = log_losses(frozen, labels)
        after = {s: log_losses((1 - s) * frozen + s * trained, labels) for s in _SHARES}
        share = min(after, key=lambda share: after[share].mean())
        gaps = before - after[share]
        sure = gaps.mean() - _NOISE * standard_error(gaps, self.groups[common])
        return Mix(
            share,
            float(sure / before.mean()) - _LEAST_GAIN,
            after[share].mean(),
            before.mean(),
            after[1.0].mean(),
        )

    def mix(self, trained: Ensemble) -> Ensemble:
        frozen, (share, gain, *_) = self.frozen, self.weigh(trained.rows, trained.logits)
        if gain <= 0:
            return frozen
        if share == 1:
            return trained
        _, here, theirs = self._align(trained.rows, trained.logits)
        # Where the trained networks have no prediction, they are taken to agree.
        filled = frozen.calibration.applied(frozen.logits) - np.asarray(trained.calibration.bias)
        filled[here] = trained.calibration.scale * theirs
        scale = (1 - share) * frozen.calibration.scale
        logits = (scale * frozen.logits + share * filled).astype(np.float32)
        parts = [(frozen, scale), (trained, share * trained.calibration.scale)]
        parts.sort(key=lambda part: (part[0] is trained) != (share > 0.5))
        return Ensemble(
            [trial for part, _ in parts for trial in part.trials],
            [replace(m, share=m.share * factor) for part, factor in parts for m in part.members],
            self.scorer.calibrate(frozen.rows, logits),
            frozen.rows,
            logits,
        )

    def _align(self, rows: Rows, logits: Logits) -> tuple[Rows, Rows, Logits]:
        """The common rows, their places among the frozen predictions, and their `logits`."""
        common, here, there = np.intersect1d(self.frozen.rows, rows, return_indices=True)
        return common, here, logits[there]
