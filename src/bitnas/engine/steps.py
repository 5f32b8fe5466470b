"""The steps of one search, in order. Each skips what an earlier command has finished."""

from collections.abc import Callable
from dataclasses import replace

from bitnas.engine.assembly import LATENCY_MARGIN, Assembled, Assembler
from bitnas.engine.clock import Clock
from bitnas.engine.dispatch import Dispatcher
from bitnas.engine.explore import Exploration, Rival
from bitnas.engine.features import Extractor
from bitnas.engine.finalists import Finalist, Finals, choose, mean_logits
from bitnas.engine.folds import plan_folds
from bitnas.engine.heads import Heads
from bitnas.engine.heartbeat import Heartbeat
from bitnas.engine.mixing import Mix, Mixer
from bitnas.engine.plan import FeaturePlanner, Planner
from bitnas.engine.plan.features import ROAMING, TRAININGS
from bitnas.engine.presets import preset_for
from bitnas.engine.progress import Observer
from bitnas.engine.resources import Resources
from bitnas.engine.scoring import Scorer
from bitnas.engine.screen import Screen
from bitnas.engine.state import SearchFolder
from bitnas.engine.study import Study, damaged_journal
from bitnas.engine.trainings import Trainings
from bitnas.engine.trial import paces
from bitnas.errors import BitnasError, UserError
from bitnas.model.runtime import core_pace
from bitnas.model.task import Task
from bitnas.settings import SearchSettings
from bitnas.space import Design, Headed, Signature
from bitnas.tracking.runs import SearchRun
from bitnas.tracking.store import state_folder


class Steps:
    def __init__(
        self,
        resources: Resources,
        settings: SearchSettings,
        folder: SearchFolder,
        clock: Clock,
        run: SearchRun,
        observer: Observer,
    ) -> None:
        self._resources, self._settings, self._folder, self._clock = (
            resources,
            settings,
            folder,
            clock,
        )
        workers, self._images = resources.workers, resources.dataset.development
        task = Task(resources.dataset.classes)
        self.signature = Signature.of(self._images.images.shape, task.outputs)

        pace = folder.state.core_pace or core_pace()
        folder.note(core_pace=pace)
        preset = preset_for(settings, list(resources.weights.files))
        if settings.max_latency:
            latency = LATENCY_MARGIN * settings.max_latency / pace
            preset = replace(preset, limit=preset.limit._replace(latency=latency))
        self._preset, self._scorer = preset, Scorer(task, self._images.labels, preset)

        self.study = study = Study(
            folder.journal,
            preset,
            settings.sampler,
            settings.seed,
            lambda t: run.log_trial(t.record()),
        )
        if len(study.finished) < folder.state.explored_trials:
            raise damaged_journal(folder.journal)
        if study.finished:
            observer.say(f"Resuming after {len(study.finished)} trials.")

        def is_queued() -> bool:  # A cluster's queue can take longer than the whole search.
            return bool(settings.scheduler) and not workers.ready()

        self._heartbeat = Heartbeat(observer, clock, folder, study.finished, is_queued)
        dispatcher = Dispatcher(workers, workers.share(self._images.path), self._heartbeat.beat)
        self._trainings = Trainings(
            dispatcher,
            self._images.labels,
            task.loss,
            settings.seed,
            self._images.groups,
            self._base,
        )
        while not dispatcher.has_room:
            dispatcher.wait()
        if clock.timed and folder.round.training_seconds is None:
            folder.note_round(training_seconds=max(clock.left_to_train, 1.0))
        self._heads: Heads | None = None
        self._screen: Screen | None = None
        self._open_screen(pace, lambda: run.backlog_seconds)
        folder.note(folds=folder.state.folds or self._plan(most_folds=1).affordable_folds())

    def explore(self) -> None:
        """Run the trials. Frozen ones come first, so that a good model exists at any budget."""
        steps: list[Callable[[], None]] = [self._train]
        if self._screen and self._clock.timed:
            steps = [self._screen_cheaply, self._probe, self._screen_further, self._train]
        elif self._screen:
            steps = [self._screen_further, self._train]
        for index, step in enumerate(steps):
            if index >= self._folder.round.screened and not self._folder.round.explored:
                step()
                self._folder.note(explored_trials=len(self.study.finished))
                self._folder.note_round(screened=index + 1, explored=index == len(steps) - 1)

    def finals(self) -> tuple[list[Finalist], bool]:
        """The trained networks worth shipping, and whether time was too short to refit them."""
        finals, mixer = self._finals(), self._mixer()
        mixes = self._mixes()
        leaders = [
            each
            for each in self.study.leaders()
            if each.number not in mixes or mixes[each.number].gain > 0
        ]
        if mixer and not leaders:
            return [], False
        self._heartbeat.enter("Retrying the finalists")
        if not (finalists := finals.retry(leaders)):
            raise BitnasError(
                f"Files are missing from {self._folder.path}. Delete it to start over."
            )
        limit = self._preset.limit
        if mixer:
            chosen = choose(finalists, lambda rows, logits: mixer.weigh(rows, logits).gain)
            mix = mixer.weigh(chosen[0].rows, mean_logits(chosen))
            if mix.gain <= 0:
                return [], False
            if mix.share <= 0.5:
                limit = limit.less(mixer.frozen.cost(self.signature))
        else:
            chosen = choose(finalists, lambda rows, logits: self._scorer.assess(rows, logits)[0])
        self._heartbeat.enter("Refitting the winner")
        refitted = finals.refit(chosen, limit)
        return refitted or chosen[:1], bool(self._preset.finalists) and not (refitted or mixer)

    def assemble(self, trained: list[Finalist]) -> Assembled:
        if self._screen and self._clock.timed and not trained:
            self._heartbeat.enter("Searching")
            self._screen.run()  # with what the finals did not need
        self._heartbeat.enter("Testing and registering")
        assembler = Assembler(
            self._heads, self._finals(), self._scorer, self._images, self._resources.workers
        )
        return assembler.assemble(trained, self._settings.max_latency)

    def _screen_cheaply(self) -> None:
        assert self._screen and self._heads
        self._heartbeat.enter("Trying pretrained features")
        if self._heads.plan.tries_training:
            self._screen.try_starts(keep=self._plan().trial_seconds(), dearest_later=True)
            self._screen.sample(roaming=False)

    def _probe(self) -> None:
        if self._heads and self._heads.plan.tries_training:
            self._train(probing=True)

    def _screen_further(self) -> None:
        assert self._screen and self._heads
        self._heartbeat.enter("Trying pretrained features")
        left, plan = self._clock.left_to_train, self._heads.plan
        behind = any(mix.trained_loss < mix.frozen_loss for mix in self._mixes().values())
        self._screen.try_starts(keep=TRAININGS * left if behind else 0.0)
        gain = max((mix.gain for mix in self._mixes().values()), default=0.0)
        self._screen.run(plan.kept_for_trainings(self._clock.left_to_train, gain), roam=ROAMING)

    def _mixes(self) -> dict[int, Mix]:
        """What each leading training would add to the frozen features as they are now."""
        mixer, leaders = self._mixer(), self.study.leaders()
        kept = {trial.number: self._folder.kept(f"trial-{trial.number}") for trial in leaders}
        return {n: mixer.weigh(run.rows, run.logits) for n, run in kept.items() if run and mixer}

    def _train(self, probing: bool = False) -> None:
        self._heartbeat.enter("Searching")
        mixer, screen = self._mixer(), self._screen
        rival = Rival(mixer, screen.settle, screen.with_best_taps) if mixer and screen else None
        exploration = Exploration(
            self.study,
            self._plan(),
            self._trainings,
            self._scorer,
            self._folder,
            self._clock,
            rival,
        )
        exploration.run(probing=probing)

    def _finals(self) -> Finals:
        return Finals(self._plan(), self._trainings, self._folder, self._clock)

    def _mixer(self) -> Mixer | None:
        frozen = self._heads and self._heads.ensemble
        return Mixer(frozen, self._scorer, self._images.groups) if frozen else None

    def _plan(self, most_folds: int | None = None) -> Planner:
        settings, workers = self._settings, self._resources.workers.expected()
        folds = plan_folds(
            self._images, self._preset, settings.seed, most_folds or self._folder.state.folds or 1
        )
        seconds = self._folder.round.training_seconds
        if seconds and self._heads:
            seconds *= TRAININGS
        plan = Planner(self._preset, self.signature, folds, seconds, settings.trials, workers)
        return plan.knowing(workers, paces(self.study.finished))

    def _base(self, design: Design) -> str | None:
        files = {backbone.source: file for backbone, file in self._resources.weights.files.items()}
        return self._resources.workers.share(files[design.source]) if design.source else None

    def _open_screen(self, pace: float, backlog: Callable[[], float]) -> None:
        """Unless there is no headed family, or none of its starts can be within the limits."""
        dataset, preset = self._resources.dataset, self._preset
        plan = FeaturePlanner(
            self.signature,
            preset.limit,
            len(dataset.development.labels),
            len(dataset.test.labels),
            self._folder.round.training_seconds,
            self._settings.trials,
            self._resources.workers.expected(),
            pace,
        )
        family = preset.families[0]
        if not any(isinstance(each, Headed) and plan.fit(each) for each in family.starts):
            if family.headed and self._settings.pretrained != "auto":
                raise UserError(
                    f"--pretrained {self._settings.pretrained} cannot be cut down to --max-params "
                    "and --max-latency. Raise them, or choose a smaller model."
                )
            self._preset = replace(preset, families=preset.families[-1:], patience=1.0)
            return
        extractor = Extractor(
            self._trainings.dispatcher,
            dataset,
            self.signature,
            self._base,
            state_folder() / "features",
        )
        self._heads = Heads(
            plan, extractor, self._images, self._scorer, self.study.finished, self._clock
        )
        self._screen = Screen(self.study, family, self._heads, self._clock, backlog)
