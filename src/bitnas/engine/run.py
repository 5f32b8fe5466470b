"""One search from wherever it stands to its end."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from bitnas.engine.clock import Clock
from bitnas.engine.first_release import as_first_searched
from bitnas.engine.plan import Budget, finishing_seconds
from bitnas.engine.progress import Observer
from bitnas.engine.publish import Publisher
from bitnas.engine.resources import Resources
from bitnas.engine.result import SearchResult
from bitnas.engine.state import SearchFolder, claim
from bitnas.engine.steps import Steps
from bitnas.errors import UserError
from bitnas.model.task import Task
from bitnas.settings import SearchSettings
from bitnas.storage import digest
from bitnas.tracking.runs import SearchRun
from bitnas.tracking.store import state_folder
from bitnas.tracking.versions import Versions

# The rest of the settings either leave the result alone, or show in the dataset's digest.
_IDENTITY = {"seed", "sampler", "protocol", "epochs", "max_params", "min_recall", "image_size"}
# Not the labels file or the group pattern, which would tell a remote server of file names.
_LOGGED = _IDENTITY | {"test_fraction", "max_latency"}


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
    # Apart, so that a search with neither has the key that 0.1.0 gave it.
    added = [backbone.source.revision for backbone in resources.weights.files]
    added += [f"{settings.max_latency}ms"] if settings.max_latency else []

    def key_of(dataset_digest: str) -> str:
        return digest(dataset_digest, identity, str(publish), *added)[:16]

    if not added:
        resources = as_first_searched(resources, settings, key_of, observer.say)
    key = key_of(resources.dataset.digest)
    budget = Budget(settings.time, settings.trials)
    with claim(state_folder() / "studies" / resources.name, key, budget) as (folder, chosen):
        if chosen.result and (result := _as_it_stands(chosen.result, resources)):
            observer.say("This search has finished before. Raise the limit that ended it to go on.")
            return result
        sizes = (
            len(part.labels) for part in (resources.dataset.development, resources.dataset.test)
        )
        seconds = folder.round.budget.seconds
        clock = Clock(
            seconds,
            folder.state.spent,
            started + resources.weights.waited,
            finishing_seconds(seconds or 0, *sizes),
        )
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
    steps = Steps(resources, settings, folder, clock, run, observer)
    steps.explore()
    trained, cut_short = steps.finals()
    if cut_short:
        earlier = [each.result for each in folder.state.rounds[:-1] if each.result]
        if earlier and (result := _as_it_stands(earlier[-1], resources)):
            observer.say("No time was left to improve on this version. Raise --time.")
            return result
        observer.say(
            "The winner could not be refitted, so it keeps its trial's weights. "
            "If time ran out, a larger --time extends the search."
        )
    assembled = steps.assemble(trained)
    notes = resources.weights.notes
    publisher = Publisher(resources, settings, steps.signature, steps.study, run, observer, notes)
    key = f"{folder.state.id[:12]}-{len(folder.state.rounds)}"
    return publisher.ship(assembled, key if publish else None)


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
        | {"pretrained": ", ".join(each.model for each in resources.weights.files) or "none"}
        | {"dataset_digest": resources.dataset.digest},
        data=resources.record,
    )
    # Tags, since a larger budget extends this same run and parameters cannot change.
    run.log_summary(tags={"time": str(settings.time), "trials": str(settings.trials)})
    return run
