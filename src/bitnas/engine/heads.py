"""The heads that frozen trials fit, and the blend of them that would be shipped."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from bitnas.data.dataset import Part
from bitnas.engine.clock import Clock
from bitnas.engine.ensemble import Ensemble, weighted
from bitnas.engine.feature_cache import Features
from bitnas.engine.features import Extractor
from bitnas.engine.finalists import Finalist
from bitnas.engine.plan import FeaturePlanner
from bitnas.engine.plan.features import COMPLETING
from bitnas.engine.scoring import Scorer
from bitnas.engine.trial import Trial, size_of
from bitnas.model.blend import blend
from bitnas.model.ridge import Head, fit_head
from bitnas.space import Cost, Design, Headed, total_cost
from bitnas.training.jobs import Rows

MOST_CANDIDATES = 8
# Over the root of the Brier score for each image. A head that reads less must win by this much,
# since choosing finely among heads overfits.
_HEAD_NOISE = 0.7
_FIRST_OF_A_CLASS = 4


class Heads:
    def __init__(
        self,
        plan: FeaturePlanner,
        extractor: Extractor,
        part: Part,
        scorer: Scorer,
        trials: list[Trial],
        clock: Clock,
    ) -> None:
        """`trials` grows as the search goes on."""
        self._plan, self._extractor, self._groups = plan, extractor, part.groups
        self._scorer, self._all_trials, self._clock = scorer, trials, clock
        self._order = _balanced_order(part)
        self._ranking = self._order[: plan.ranking_images]
        self._finishing = clock.finishing
        self._ranking_features = lru_cache(MOST_CANDIDATES)(self._read_ranking)
        self._fitted: dict[int, Finalist] = {}
        self._shares: list[tuple[Finalist, float]] = []
        self.reconsider()

    @property
    def plan(self) -> FeaturePlanner:
        return replace(self._plan, paces=self._extractor.paces)

    @property
    def trials(self) -> list[Trial]:
        return [t for t in self._all_trials if not t.design.trains and t.outcome == "trained"]

    @property
    def ensemble(self) -> Ensemble | None:
        """The best blend so far, fitted on the ranking images."""
        return weighted(self._shares, self._scorer) if self._shares else None

    def extractor_of(self, trial: Trial) -> Headed:
        assert isinstance(trial.design, Headed)
        return trial.design.extractor(self._plan.signature)

    def has(self, design: Headed) -> bool:
        return design.extractor(self._plan.signature) in map(self.extractor_of, self.trials)

    def extract(self, design: Headed) -> None:
        self._extractor.compute(design.extractor(self._plan.signature), self._ranking)

    def features(self, design: Headed, rows: Rows) -> Features:
        """What the design's head reads."""
        extractor = design.extractor(self._plan.signature)
        self._extractor.compute(extractor, rows)
        features = self._extractor.read(extractor, rows)
        return np.hstack([features[:, block] for block, _ in design.blocks()])

    def price(self, design: Headed) -> float:
        """The seconds to try these features, and then to ship them too."""
        plan, extractor = self.plan, design.extractor(self._plan.signature)
        trying = plan.extraction_seconds(
            extractor, len(self._extractor.missing(extractor, self._ranking))
        )
        shipped = [each.trial.design for each, _ in self._shares]
        # It would take the place of members with the same backbone.
        others = [each for each in shipped if each.source != design.source]
        return trying + max(
            0.0, self._seconds_to_ship([*others, design]) - self._seconds_to_ship(shipped)
        )

    def assess(self, design: Headed) -> tuple[float, dict[str, float]]:
        """The fitness and the metrics, from a held-out prediction for every ranking image."""
        extractor, rows = design.extractor(self._plan.signature), self._ranking
        # Heads on the same features share the first one's penalty, which saves most of their time.
        earlier = (t.metrics["penalty"] for t in self.trials if self.extractor_of(t) == extractor)
        head = self._fit(design, self._ranking_features(extractor), rows, next(earlier, None))
        fitness, metrics = self._scorer.assess(rows, head.logits)
        return fitness, metrics | {"penalty": head.penalty}

    def candidates(self, limit: Cost | None = None) -> list[Trial]:
        """For each set of features one trial, the best set first."""
        by_features: dict[Headed, list[Trial]] = {}
        for trial in self.trials:
            if not limit or trial.design.cost(self._plan.signature).within(limit):
                by_features.setdefault(self.extractor_of(trial), []).append(trial)
        return sorted(map(self._pick, by_features.values()), key=lambda t: t.metrics["brier"])

    def reconsider(self) -> None:
        """Blend again if the candidates have changed, and keep the time that shipping will take."""
        if {trial.number for trial in self.candidates()[:MOST_CANDIDATES]} != self._fitted.keys():
            self._fitted = {each.trial.number: each for each in self._fit_candidates(None)}
            self._shares = self._blend(self._plan.limit)
        designs = [each.trial.design for each, _ in self._shares]
        self._clock.finishing = self._finishing + self._seconds_to_ship(designs)

    def within(self, limit: Cost) -> Ensemble | None:
        shares = self._shares if limit == self._plan.limit else self._blend(limit)
        return weighted(shares, self._scorer) if shares else None

    def cut_down(self, limit: Cost) -> Ensemble | None:
        """The best head that can be brought within a limit that no trial is within, fitted anew."""
        plan = replace(self._plan, limit=limit)
        for trial in self.candidates():
            if isinstance(trial.design, Headed) and (design := plan.fit(trial.design)):
                metrics = self.assess(design)[1] | size_of(design, plan.signature, plan.core_pace)
                smaller = trial.model_copy(update={"design": design, "metrics": metrics})
                return weighted([(self._refit(smaller, self._ranking), 1.0)], self._scorer)
        return None

    def complete(self, ensemble: Ensemble) -> Ensemble:
        """The same blend, with heads fitted on every image that there is time for."""
        if len(self._ranking) == len(self._order):
            return ensemble
        plan, extractors = self.plan, list(map(self.extractor_of, ensemble.trials))
        shipping = plan.shipping_seconds([trial.design for trial in ensemble.trials])
        seconds = self._clock.left - self._finishing - shipping
        counts = range(len(self._order), len(self._ranking) - 1, -max(1, len(self._order) // 50))

        def needs(count: int) -> float:
            rows = self._order[:count]
            lacking = [(each, len(self._extractor.missing(each, rows))) for each in extractors]
            return plan.completing_seconds(lacking, count)

        rows = self._order[: next((c for c in counts if needs(c) <= seconds), len(self._ranking))]
        for extractor in extractors:
            self._extractor.compute(extractor, rows)
        shares = (member.share for member in ensemble.members)
        refits = (self._refit(trial, rows) for trial in ensemble.trials)
        return weighted(list(zip(refits, shares, strict=True)), self._scorer)

    def _fit_candidates(self, limit: Cost | None) -> list[Finalist]:
        trials = self.candidates(limit)[:MOST_CANDIDATES]
        return [self._fitted.get(t.number) or self._refit(t, self._ranking) for t in trials]

    def _blend(self, limit: Cost) -> list[tuple[Finalist, float]]:
        fitted, rows = self._fit_candidates(limit), self._ranking
        time_left = self._clock.left - self._finishing

        def cost(members: Sequence[int]) -> float:
            designs = [fitted[k].trial.design for k in members]
            total = total_cost(designs, self._plan.signature)
            in_time = len(members) == 1 or self._seconds_to_ship(designs) <= max(
                time_left, self._clock.finishing - self._finishing
            )
            return total.latency if total.within(limit) and in_time else math.inf

        logits = [each.logits for each in fitted]
        shares = blend(logits, self._scorer.labels[rows], self._groups[rows], cost)
        return [(fitted[k], share) for k, share in shares.items() if share or len(shares) == 1]

    def _seconds_to_ship(self, designs: Sequence[Design]) -> float:
        plan, rest = self.plan, self._order[len(self._ranking) :]
        extractors = [
            each.extractor(plan.signature) for each in designs if isinstance(each, Headed)
        ]
        lacking = [(each, len(self._extractor.missing(each, rest))) for each in extractors]
        completing = plan.completing_seconds(lacking, plan.images)
        return plan.shipping_seconds(designs) + min(completing, plan.share(COMPLETING))

    def _pick(self, trials: list[Trial]) -> Trial:
        """The head that reads most, unless another is clearly better, or as good and cheaper."""
        fullest = max(trials, key=lambda t: (t.metrics["parameters"], -t.number))
        brier = fullest.metrics["brier"]
        noise = _HEAD_NOISE * math.sqrt(brier / len(self._ranking))
        better = [t for t in trials if t.metrics["brier"] < brier - noise]
        if better:
            return min(better, key=lambda trial: trial.metrics["brier"])
        as_good = [t for t in trials if t.metrics["brier"] <= brier]
        return min(as_good, key=lambda t: (round(t.metrics["flops"], -6), -t.metrics["parameters"]))

    def _refit(self, trial: Trial, rows: Rows) -> Finalist:
        assert isinstance(trial.design, Headed)
        extractor = self.extractor_of(trial)
        if rows is self._ranking:
            features = self._ranking_features(extractor)
        else:
            features = self._extractor.read(extractor, rows)
        head = self._fit(trial.design, features, rows, trial.metrics["penalty"])
        return Finalist(trial, head.weights(), rows, head.logits)

    def _fit(self, design: Headed, features: Features, rows: Rows, penalty: float | None) -> Head:
        labels, outputs = self._scorer.labels[rows], self._plan.signature.outputs
        return fit_head(features, design.blocks(), labels, outputs, self._groups[rows], penalty)

    def _read_ranking(self, extractor: Headed) -> Features:
        self._extractor.compute(extractor, self._ranking)  # in case the cache was deleted
        return self._extractor.read(extractor, self._ranking)


def _balanced_order(part: Part) -> Rows:
    """All rows, so that any beginning has the classes in proportion, and a few of each.

    It follows the images' content, so a later search on more images begins with cached ones.
    """
    shuffled = np.argsort(part.image_ids, kind="stable")
    places = np.empty(len(shuffled))
    for label in np.unique(part.labels):
        rows = shuffled[part.labels[shuffled] == label]
        ranks = np.arange(len(rows))
        places[rows] = np.where(ranks < _FIRST_OF_A_CLASS, 0, ranks / len(rows))
    return shuffled[np.argsort(places[shuffled], kind="stable")]
