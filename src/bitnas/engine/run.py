"""One search from wherever it stands to its end."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from bitnas.engine.clock import Clock
from bitnas.engine.dispatch import Dispatcher
from bitnas.engine.ensemble import average
from bitnas.engine.explore import Exploration
from bitnas.engine.finalists import Finals, choose
from bitnas.engine.folds import plan_folds
from bitnas.engine.heartbeat import Heartbeat
from bitnas.engine.plan import Budget, Planner, finishing_seconds
from bitnas.engine.presets import preset_for
from bitnas.engine.progress import Observer
from bitnas.engine.publish import Publisher
from bitnas.engine.resources import Resources
from bitnas.engine.result import SearchResult
from bitnas.engine.scoring import Scorer
from bitnas.engine.state import SearchFolder, claim
from bitnas.engine.study import Study, damaged_journal
from bitnas.engine.trainings import Trainings
from bitnas.engine.trial import paces
from bitnas.errors import BitnasError, UserError
from bitnas.model.task import Task
from bitnas.settings import SearchSettings
from bitnas.space import Signature
from bitnas.storage import digest
from bitnas.tracking.runs import SearchRun
from bitnas.tracking.store import state_folder
from bitnas.tracking.versions import Versions

# The rest of the settings either leave the result alone, or show in the dataset's digest.
_IDENTITY = {"seed", "sampler", "protocol", "epochs", "max_params", "min_recall", "image_size"}
# Not the labels file or the group pattern, which would tell a remote server of file names.
_LOGGED = _IDENTITY | {"test_fraction"}


def run_steps(
    resources: Resources,
    settings: SearchSettings,
    observer: Observer,
    started: float,
    *,
    publish: bool,
) -> SearchResult:
    if settings.min_recall:
        Task(resources.dataset.classes).require_positive("--min-recall")
    identity = settings.model_dump_json(include=_IDENTITY)
    key = digest(resources.dataset.digest, identity, str(publish))[:16]
    budget = Budget(settings.time, settings.trials)
    with claim(state_folder() / "studies" / resources.name, key, budget) as (folder, chosen):
        if chosen.result and (result := _as_it_stands(chosen.result, resources)):
            observer.say("This search has finished before. Raise the limit that ended it to go on.")
            return result
        sizes = (
            len(part.labels) for part in (resources.dataset.development, resources.dataset.test)
        )
        seconds = folder.round.budget.seconds
        clock = Clock(seconds, folder.state.spent, started, finishing_seconds(seconds or 0, *sizes))
        run = _open_run(resources, settings, folder)
        try:
            result = _search(resources, settings, folder, clock, run, observer, publish)
            run.log_summary(metrics={"seconds": clock.spent})
            run.end("FINISHED")
        except BaseException as error:
            run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        folder.note_round(result=result)
        folder.note(spent=clock.spent)
        return result


def _search(
    resources: Resources,
    settings: SearchSettings,
    folder: SearchFolder,
    clock: Clock,
    run: SearchRun,
    observer: Observer,
    publish: bool,
) -> SearchResult:
    preset, workers, images = preset_for(settings), resources.workers, resources.dataset.development
    task = Task(resources.dataset.classes)
    signature = Signature.of(images.images.shape, task.outputs)
    study = Study(
        folder.journal, preset, settings.sampler, settings.seed, lambda t: run.log_trial(t.record())
    )
    if len(study.finished) < folder.state.explored_trials:
        raise damaged_journal(folder.journal)
    if study.finished:
        observer.say(f"Resuming after {len(study.finished)} trials.")

    def is_queued() -> bool:  # A cluster's queue can take longer than the whole search.
        return bool(settings.scheduler) and not workers.ready()

    heartbeat = Heartbeat(observer, clock, folder, study.finished, is_queued)
    dispatcher = Dispatcher(workers, workers.share(images.path), heartbeat.beat)
    trainings = Trainings(dispatcher, images.labels, task.loss, settings.seed)
    scorer = Scorer(task, images.labels, preset)

    def plan_with(most_folds: int) -> Planner:
        folds = plan_folds(images, preset, settings.seed, most_folds)
        seconds = folder.round.training_seconds
        plan = Planner(preset, signature, folds, seconds, settings.trials, workers.expected())
        return plan.knowing(workers.expected(), paces(study.finished))

    while not dispatcher.has_room:
        dispatcher.wait()
    if clock.timed and folder.round.training_seconds is None:
        folder.note_round(training_seconds=max(clock.left_to_train, 1.0))
    most_folds = folder.state.folds or plan_with(1).affordable_folds()
    folder.note(folds=most_folds)

    if not folder.round.explored:
        heartbeat.enter("Searching")
        Exploration(study, plan_with(most_folds), trainings, scorer, folder, clock).run()
        folder.note(explored_trials=len(study.finished))
        folder.note_round(explored=True)

    finals = Finals(plan_with(most_folds), trainings, folder, clock)
    heartbeat.enter("Retrying the finalists")
    if not (finalists := finals.retry(study.leaders())):
        raise BitnasError(f"Files are missing from {folder.path}. Delete it to start over.")
    chosen = choose(finalists, scorer)

    heartbeat.enter("Refitting the winner")
    refitted = finals.refit(chosen)
    if preset.finalists and not refitted:
        earlier = [each.result for each in folder.state.rounds[:-1] if each.result]
        if earlier and (result := _as_it_stands(earlier[-1], resources)):
            observer.say("No time was left to improve on this version. Raise --time.")
            return result
        observer.say(
            "The winner could not be refitted, so it keeps its trial's weights. "
            "If time ran out, a larger --time extends the search."
        )
    ensemble = average(refitted or chosen[:1], scorer)

    heartbeat.enter("Testing and registering")
    publisher = Publisher(resources, settings, signature, study, run, observer)
    key = f"{folder.state.id[:12]}-{len(folder.state.rounds)}"
    return publisher.ship(ensemble, key if publish else None)


def _as_it_stands(result: SearchResult, resources: Resources) -> SearchResult | None:
    """A finished search's result today, or None if its version is not in this registry."""
    if result.version is None or result.report is None:
        return result
    with suppress(UserError):
        versions = Versions(resources.store, resources.name)
        if result.version in versions.of_run(result.run_id) and versions.has_files(result.version):
            # The project folder may have moved.
            report = state_folder().joinpath(*result.report.parts[-3:])
            return replace(result, champion=versions.champion == result.version, report=report)
    return None


def _open_run(resources: Resources, settings: SearchSettings, folder: SearchFolder) -> SearchRun:
    classes = resources.dataset.classes
    run = SearchRun.open(
        resources.store,
        name=resources.name,
        key=folder.state.id,
        title=f"{settings.sampler} seed {settings.seed}, {datetime.now():%Y-%m-%d %H:%M}",
        params=settings.model_dump(include=_LOGGED)
        | ({"positive": classes[1]} if Task(classes).binary else {"classes": len(classes)})
        | {"dataset_digest": resources.dataset.digest},
        data=resources.record,
    )
    # Tags, since a larger budget extends this same run and parameters cannot change.
    run.log_summary(tags={"time": str(settings.time), "trials": str(settings.trials)})
    return run
