"""What frozen features cost, and how they share a search's time with the trainings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bitnas.space import Cost, Design, Headed, Signature, shrink, total_cost
from bitnas.threads import THREADS

# A head on more images than this takes too long for a trial, and ranks no better.
RANKING_IMAGES, RANKING_IMAGES_A_CLASS = 2000, 4
# Of the time that is left once the workers are up.
TRAININGS = 0.5  # what their lengths are planned for
COMPLETING = 0.4  # the most for the images outside the ranking
ROAMING = 0.5  # of what is spare, for features of the sampler's own choice
SAMPLING = 0.02  # for each run of the sampler's frozen trials
# With less time than this, trainings get only what the features leave.
LEAST_SECONDS_TO_TRAIN = 100.0
# A training that takes this share off the features' loss gets all the time that is left.
DOMINANT_GAIN = 0.3
# Without --time: seconds by the cost model for all features, and the trials' share.
UNTIMED_FEATURES, UNTIMED_FROZEN_TRIALS = 400.0, 0.75
# On the reference core: building a network and its graph, and storing and opening a model.
_SECONDS_A_NETWORK, _SECONDS_A_PARAMETER = 0.7, 1e-7
_SECONDS_A_STORED_PARAMETER = 1.7e-7
_SECONDS_A_HEAD_IMAGE = 5e-4
_EXPLAINED_IMAGES = 70  # The report's heat maps cost about as much as predicting so many.


@dataclass(frozen=True)
class FeaturePlanner:
    signature: Signature
    limit: Cost
    images: int
    test_images: int
    seconds: float | None  # as in `Planner`
    trials: int | None
    workers: int
    core_pace: float  # of the coordinator's cores, which run the test
    paces: Mapping[Headed, float] = field(default_factory=dict)  # of the workers, the latest last

    @property
    def timed(self) -> bool:
        return self.seconds is not None

    @property
    def ranking_images(self) -> int:
        return min(
            self.images, max(RANKING_IMAGES, RANKING_IMAGES_A_CLASS * self.signature.outputs)
        )

    @property
    def frozen_trials(self) -> float:
        return math.ceil(UNTIMED_FROZEN_TRIALS * self.trials) if self.trials else math.inf

    @property
    def tries_training(self) -> bool:
        return (self.seconds or 0) >= LEAST_SECONDS_TO_TRAIN

    def share(self, fraction: float) -> float:
        return fraction * (self.seconds or math.inf)

    def fit(self, design: Headed, *, keep_resolution: bool = False) -> Headed | None:
        """The frozen design, cut down to the user's limits, if it can be."""
        frozen = design.frozen().suited(self.signature)
        small = shrink(frozen, self.signature, self.limit, keep_resolution=keep_resolution)
        return small if small.cost(self.signature).within(self.limit) else None

    def extraction_seconds(self, extractor: Headed, images: int) -> float:
        if not images:
            return 0.0
        modelled = images * extractor.cost(self.signature).seconds
        return self._building([extractor]) + self._pace(extractor) * modelled / self.workers

    def completing_seconds(self, lacking: Sequence[tuple[Headed, int]], images: int) -> float:
        """To fit the shipped heads on so many images, given how many each extractor lacks."""
        if images == self.ranking_images:
            return 0.0
        heads = len(lacking) * images * _SECONDS_A_HEAD_IMAGE * self.core_pace
        return heads + sum(self.extraction_seconds(*each) for each in lacking)

    def shipping_seconds(self, designs: Sequence[Design]) -> float:
        """What these members add to exporting, testing, reporting and registering."""
        cost = total_cost(designs, self.signature)
        predicting = cost.latency / 1000 * (self.test_images / THREADS + _EXPLAINED_IMAGES / 2)
        storing = _SECONDS_A_STORED_PARAMETER * cost.parameters
        return self._building(designs) + self.core_pace * (predicting + storing)

    def kept_for_trainings(self, left: float, gain: float) -> float:
        """The time to keep from the features, once trainings have shown what they add to them."""
        return 0.0 if gain <= 0 else left * min(1.0, 0.25 + gain / DOMINANT_GAIN)

    def _building(self, designs: Sequence[Design]) -> float:
        parameters = sum(design.cost(self.signature).parameters for design in designs)
        return self.core_pace * (
            _SECONDS_A_NETWORK * len(designs) + _SECONDS_A_PARAMETER * parameters
        )

    def _pace(self, extractor: Headed) -> float:
        """The latest of the same backbone, else of any."""
        alike = [pace for other, pace in self.paces.items() if other.source == extractor.source]
        return (alike or list(self.paces.values()) or [self.core_pace])[-1]
