"""One search from wherever it stands to its end."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from bitnas.engine.context import Context
from bitnas.engine.explore import Exploration
from bitnas.engine.finalists import hold_finals
from bitnas.engine.folds import plan_folds
from bitnas.engine.plan import Budget, Clock, finishing_seconds, trial_seconds
from bitnas.engine.presets import preset_for
from bitnas.engine.progress import Observer
from bitnas.engine.publish import ship
from bitnas.engine.resources import Resources
from bitnas.engine.result import SearchResult
from bitnas.engine.state import SearchFolder, claim
from bitnas.engine.study import Study
from bitnas.errors import UserError
from bitnas.settings import SearchSettings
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
    identity = settings.model_dump_json(include=_IDENTITY)
    key = digest(resources.dataset.digest, identity, str(publish))[:16]
    budget = Budget(settings.time, settings.trials)
    with claim(state_folder() / "studies" / resources.name, key, budget) as (folder, chosen):
        if chosen.result and (result := _as_it_stands(chosen.result, resources)):
            observer.say("This search has finished before. Raise the limit that ended it to go on.")
            return result
        context = _open(resources, settings, folder, observer, started)
        try:
            if not folder.round.explored:
                _explore(context)
            result = _finish(context, resources, publish)
            context.run.log_summary(metrics={"seconds": context.clock.spent})
            context.run.end("FINISHED")
        except BaseException as error:
            context.run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        folder.round.result, folder.state.spent = result, context.clock.spent
        folder.save()
        return result


def _as_it_stands(result: SearchResult, resources: Resources) -> SearchResult | None:
    """A finished search's result today, or None if its version is not in this registry."""
    if result.version is None or result.report is None:
        return result
    with suppress(UserError):
        versions = Versions(resources.store, resources.name)
        if result.version in versions.of_run(result.run_id):
            # The project folder may have moved.
            report = state_folder().joinpath(*result.report.parts[-3:])
            return replace(result, champion=versions.champion == result.version, report=report)
    return None


def _open(
    resources: Resources,
    settings: SearchSettings,
    folder: SearchFolder,
    observer: Observer,
    started: float,
) -> Context:
    preset = preset_for(settings)
    study = Study(folder.journal, preset, settings.sampler, settings.seed)
    run = SearchRun.open(
        resources.store,
        name=resources.name,
        key=folder.state.id,
        title=f"{settings.sampler} seed {settings.seed}, {datetime.now():%Y-%m-%d %H:%M}",
        params=settings.model_dump(include=_LOGGED)
        | {"positive": resources.dataset.classes[1], "dataset_digest": resources.dataset.digest},
        data=resources.record,
    )
    # Tags, since a larger budget extends this same run and parameters cannot change.
    run.log_summary(tags={"time": str(settings.time), "trials": str(settings.trials)})
    if study.finished:
        observer.say(f"Resuming after {len(study.finished)} trials.")
    for trial in study.finished:
        run.log_trial(trial.record())
    development, test, budget = (
        resources.dataset.development,
        resources.dataset.test,
        folder.round.budget,
    )
    finishing = finishing_seconds(budget.seconds or 0, len(development.labels), len(test.labels))
    clock = Clock(budget, folder.state.spent, started, finishing)
    return Context(
        settings, preset, development, folder, study, clock, resources.workers, run, observer
    )


def _explore(context: Context) -> None:
    state, current = context.folder.state, context.folder.round
    context.wait_for_workers()
    if context.clock.timed and current.training_seconds is None:
        current.training_seconds = max(context.clock.left_to_train, 1.0)
    if state.folds is None:
        state.folds = _affordable_folds(context)
    context.enter("Searching")
    Exploration(context).run()
    current.explored = True


def _finish(context: Context, resources: Resources, publish: bool) -> SearchResult:
    champion = hold_finals(context)
    if context.preset.finalists and not champion.refitted:
        earlier = [each.result for each in context.folder.state.rounds[:-1] if each.result]
        if earlier and (result := _as_it_stands(earlier[-1], resources)):
            context.observer.say("No time was left to improve on this version. Raise --time.")
            return result
        context.observer.say(
            "The winner could not be refitted, so it keeps its trial's weights. "
            "If time ran out, a larger --time extends the search."
        )
    return ship(context, resources.dataset, resources.source, champion, publish=publish)


def _affordable_folds(context: Context) -> int:
    """How many folds a trial has time for, judged by a short training of the first design."""
    if context.preset.fixed_epochs:
        return 1
    seconds = trial_seconds(
        context.folder.round.training_seconds, context.workers.expected(), context.settings.trials
    )
    one_fold = plan_folds(context.development, context.preset, context.settings.seed, 1).trial
    short = replace(context.yardstick, length=0.4)
    return max(1, int(seconds / context.full_seconds(short, one_fold)))
