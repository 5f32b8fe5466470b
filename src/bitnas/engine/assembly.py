"""Puts the shipped model together within the user's limits, and has its graph built."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Part
from bitnas.engine.ensemble import Ensemble, average
from bitnas.engine.familiar import learn_familiarity
from bitnas.engine.finalists import Finalist, Finals
from bitnas.engine.heads import Heads
from bitnas.engine.mixing import Mixer
from bitnas.engine.scoring import Scorer
from bitnas.errors import BitnasError, UserError
from bitnas.model.runtime import measure_latency, open_session
from bitnas.space import Cost
from bitnas.training import tasks
from bitnas.training.jobs import TrainingFailed
from bitnas.workers.interface import Workers

LATENCY_MARGIN = 0.9  # for the error of an estimate
_LATENCY_TRIES = 5


class Assembled(NamedTuple):
    ensemble: Ensemble
    graph: bytes
    latency_ms: float  # measured
    strangeness: NDArray[np.float32]  # of each development image


@dataclass(frozen=True)
class Assembler:
    heads: Heads | None
    finals: Finals
    scorer: Scorer
    part: Part
    workers: Workers

    def assemble(self, trained: list[Finalist], max_latency: float | None) -> Assembled:
        """A model that is slower than estimated is put together again, to a tighter limit."""
        plan, base = self.finals.plan, self.finals.trainings.base
        limit = plan.preset.limit
        # If nothing is within the limit by its estimate, the measurement decides.
        ensemble: Ensemble | None = self._within(limit, trained) or average(
            trained[:1], self.scorer
        )
        for _ in range(_LATENCY_TRIES):
            if not ensemble:
                break
            members = [replace(each, base=base(each.design)) for each in ensemble.members]
            ensemble = replace(ensemble, members=members)
            graph, strangeness = _twice(partial(self._export, ensemble))
            took = measure_latency(open_session(graph), self.part.images[:1])
            if not max_latency or took <= max_latency:
                return Assembled(ensemble, graph, took, strangeness)
            allowed = LATENCY_MARGIN * ensemble.cost(plan.signature).latency * max_latency / took
            ensemble = self._within(limit._replace(latency=allowed), trained)
        raise UserError(
            f"No model is within --max-latency {max_latency:g}ms: the quickest that was made takes "
            f"{took:.2g} ms here. Raise the limit, or lower --image-size."
        )

    def _export(self, ensemble: Ensemble) -> tuple[bytes, NDArray[np.float32]]:
        signature, calibration = self.finals.plan.signature, ensemble.calibration
        familiarity, strangeness = learn_familiarity(
            ensemble, self.part, signature, self.heads, self.workers
        )
        exporting = self.workers.submit(
            tasks.export,
            ensemble.members,
            signature,
            calibration.scale,
            calibration.bias,
            familiarity,
        )
        return exporting.result(), strangeness

    def _within(self, limit: Cost, trained: list[Finalist]) -> Ensemble | None:
        """The best of the frozen members, the trained ones, or both, that keeps to `limit`."""
        signature, heads = self.finals.plan.signature, self.heads
        options = (average(trained[:size], self.scorer) for size in range(len(trained), 0, -1))
        networks = next((each for each in options if each.cost(signature).within(limit)), None)
        if not heads or not (frozen := heads.within(limit) or heads.cut_down(limit)):
            if (
                not networks
                and trained
                and (small := self.finals.cut_down(trained[0].trial, limit))
            ):
                return average([small], self.scorer)
            return networks
        if networks:
            mix = self._mixer(frozen).weigh(networks.rows, networks.logits)
            beside = heads.within(limit.less(networks.cost(signature)))
            loss = (
                self._mixer(beside).weigh(networks.rows, networks.logits).loss
                if beside
                else mix.trained_loss
            )
            if mix.gain > 0 and loss < mix.frozen_loss:
                return self._mixer(heads.complete(beside)).mix(networks) if beside else networks
        return heads.complete(frozen)

    def _mixer(self, frozen: Ensemble) -> Mixer:
        return Mixer(frozen, self.scorer, self.part.groups)


def _twice[T](step: Callable[[], T]) -> T:
    for _ in range(2):  # The first worker may be lost.
        try:
            return step()
        except TrainingFailed as error:
            cause = "\n".join([str(error), *getattr(error, "__notes__", [])])
    raise BitnasError(f"The model could not be exported: {cause}")
