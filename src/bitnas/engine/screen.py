"""Frozen trials: features from cheap to dear, and the sampler's heads on those at hand."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import cast

from bitnas.engine.clock import Clock
from bitnas.engine.heads import Heads
from bitnas.engine.plan.features import SAMPLING, UNTIMED_FEATURES
from bitnas.engine.study import Proposal, Study
from bitnas.engine.trial import Trial, size_of
from bitnas.space import Family, Headed, StoredDesign

SAMPLED_AT_ONCE = 16
_LEADING_FEATURES = 2  # whose neighbours are worth extracting
_CLEARLY_CHEAPER = 0.7
_MOST_BACKLOG_SECONDS = 2.0
_MOST_IDLE_RUNS = 3  # of the sampler, in a row, in which it proposes no new features


class Screen:
    def __init__(
        self, study: Study, family: Family, heads: Heads, clock: Clock, backlog: Callable[[], float]
    ) -> None:
        """`backlog` is the time that MLflow needs for the trials that it has been given."""
        self._study, self._family, self._heads = study, family, heads
        self._clock, self._backlog = clock, backlog
        self._keep, self._sampled = 0.0, False

    def try_starts(self, keep: float, *, dearest_later: bool = False) -> None:
        """Try the cheapest start, the dearest that leaves `keep` seconds to train, then the rest.

        The dearest is likely to be the best. With `dearest_later`, only its time is kept.
        """
        self._keep = keep
        for proposal in self._study.interrupted():
            if proposal.family is self._family:
                self.settle(proposal)
        cheapest, *others = self._starts()
        self._try_each([cheapest])
        if not (dearest := next(filter(self._is_open, self._dear_to_cheap(others)), None)):
            return
        if dearest_later:
            self._keep += self._heads.price(self._heads.plan.fit(dearest) or dearest)
        else:
            self._try_each([dearest])
        others = [each for each in others if self._seconds(each) < self._seconds(dearest)]
        # Another backbone adds more to it than the same one at another resolution.
        for source in dict.fromkeys(each.source for each in others):
            tried = (trial.design.source for trial in self._heads.trials)
            if source != dearest.source and source not in tried:
                self._try_each((each for each in reversed(others) if each.source == source), most=1)
        self._try_each(reversed(others))

    def run(self, keep: float = 0.0, *, roam: float = 0.0) -> None:
        """Go on until only `keep` seconds are left to train, or nothing more is worth a trial.

        Once the planner has no wish left, the sampler may choose features with the share `roam`
        of the rest.
        """
        self.try_starts(keep)
        while self._try_each(self._neighbours(), most=1):
            pass
        self.sample(roaming=False)
        self._keep += (1 - roam) * max(0.0, self._window()) if self._clock.timed else 0.0
        idle = 0
        while roam and self._heads.trials and self._has_trials_left() and idle < _MOST_IDLE_RUNS:
            known = len(self._heads.candidates())
            self.sample(roaming=True)
            idle = 0 if len(self._heads.candidates()) > known else idle + 1

    def settle(self, proposal: Proposal, *, roaming: bool = False) -> None:
        """Score a proposal frozen, on its own features if they may be had, else on the nearest."""
        wanted = self._family.space.decode(proposal.bits)
        assert isinstance(wanted, Headed)
        design = self._heads.plan.fit(wanted)
        if not design or not (self._heads.has(design) or (roaming and self._affords(design))):
            design = self._nearest(wanted)
        self._score(proposal, design)

    def with_best_taps(self, wanted: Headed) -> Headed:
        """A fine-tuning with the taps that did best frozen on its backbone.

        A sampler seeks untried bits, and those of the best taps have gone to frozen trials.
        """
        for design in (trial.design for trial in self._heads.candidates()):
            if isinstance(design, Headed) and design.source == wanted.source:
                return wanted.tapped_like(design)
        return wanted

    def _try_each(self, wishes: Iterable[Headed], most: int | None = None) -> bool:
        """Whether any could be tried."""
        before = len(self._heads.trials)
        for wish in islice(filter(self._is_open, wishes), most):
            if design := self._heads.plan.fit(wish):
                self._heads.extract(design)  # first, so that a kill leaves no trial half done
                self._score(self._study.ask(self._family, wish), design)
        return len(self._heads.trials) > before

    def _is_open(self, wish: Headed) -> bool:
        design = self._heads.plan.fit(wish)
        if not design or self._heads.has(design):
            return False
        return self._has_trials_left() and self._affords(design)

    def _starts(self) -> list[Headed]:
        """Those that can be within the user's limits."""
        starts = (each for each in self._family.starts if isinstance(each, Headed))
        return [each for each in starts if self._heads.plan.fit(each)]

    def _dear_to_cheap(self, starts: list[Headed]) -> Iterator[Headed]:
        """If the dearest has not been had, a somewhat cheaper form of it comes next."""
        for place, start in enumerate(reversed(starts)):
            yield start
            if not place and not self._heads.has(self._heads.plan.fit(start) or start):
                most = _CLEARLY_CHEAPER * self._seconds(start)
                yield from (each for each in start.neighbours() if self._seconds(each) < most)

    def _seconds(self, design: Headed) -> float:
        return design.cost(self._heads.plan.signature).seconds

    def _neighbours(self) -> Iterator[Headed]:
        """Step by step over the leaders, so that each one's likeliest neighbour comes first."""
        leaders = self._heads.candidates()[:_LEADING_FEATURES]
        lists = [list(self._heads.extractor_of(trial).neighbours()) for trial in leaders]
        for place in range(max(map(len, lists), default=0)):
            yield from (each[place] for each in lists if place < len(each))

    def sample(self, *, roaming: bool) -> None:
        """A short run of the sampler's proposals."""
        seconds = self._heads.plan.share(SAMPLING)
        # Only its first run may take from the time that is kept for shipping.
        seconds = min(seconds, self._clock.left_to_train if self._sampled else self._clock.left)
        until, self._sampled = self._clock.spent + seconds, True
        for _ in range(SAMPLED_AT_ONCE):
            while self._backlog() > _MOST_BACKLOG_SECONDS and self._clock.spent < until:
                time.sleep(0.05)
            if not self._has_trials_left() or self._clock.spent >= until:
                return
            before = self._clock.spent
            known = len(self._heads.candidates())
            self.settle(self._study.ask(self._family), roaming=roaming)
            if len(self._heads.candidates()) > known:
                until += self._clock.spent - before

    def _nearest(self, wanted: Headed) -> Headed:
        """The wanted head on features at hand: of its own backbone if there are any, the best."""
        others = [self._heads.extractor_of(trial) for trial in self._heads.candidates()]
        others.sort(key=lambda other: other.source != wanted.source)
        for other in others:
            if design := self._heads.plan.fit(wanted.on(other), keep_resolution=True):
                return design
        return next(design for each in self._starts() if (design := self._heads.plan.fit(each)))

    def _score(self, proposal: Proposal, design: Headed) -> None:
        started, plan = time.time(), self._heads.plan
        key = design.key(plan.signature, 0)
        if first := next((trial for trial in self._heads.trials if trial.key == key), None):
            self._study.tell(first.repeated(proposal.number, proposal.bits, started))
            return
        self._heads.extract(design)
        fitness, metrics = self._heads.assess(design)
        metrics |= size_of(design, plan.signature, plan.core_pace)
        self._study.tell(
            Trial(
                number=proposal.number,
                bits=proposal.bits,
                design=cast(StoredDesign, design),
                key=key,
                outcome="trained",
                fitness=fitness,
                metrics=metrics | {"seconds": time.time() - started},
                reusable=True,
                started=started,
                ended=time.time(),
            )
        )
        self._heads.reconsider()

    def _has_trials_left(self) -> bool:
        return self._study.asked < self._heads.plan.frozen_trials

    def _window(self) -> float:
        return self._clock.left_to_train - self._keep

    def _affords(self, design: Headed) -> bool:
        heads = self._heads
        if not heads.trials:
            return True  # However short the time, there has to be a model.
        if self._clock.timed:
            return heads.price(design) + heads.plan.share(SAMPLING) <= self._window()
        signature = heads.plan.signature
        extractors = [design.extractor(signature), *map(heads.extractor_of, heads.candidates())]
        return (
            sum(each.cost(signature).seconds for each in extractors) * heads.plan.images
            <= UNTIMED_FEATURES
        )
