"""The paper's comparison: every sampler, many runs, one pool of workers."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from bitnas.engine.presets import preset_for, with_defaults
from bitnas.engine.progress import Observer, Progress
from bitnas.engine.resources import Resources, default_name, open_resources
from bitnas.engine.result import SearchResult
from bitnas.errors import UserError
from bitnas.settings import SamplerName, SearchSettings
from bitnas.storage import digest
from bitnas.tracking.store import state_folder

if TYPE_CHECKING:
    from bitnas.report.comparison import Comparison

SAMPLERS: tuple[SamplerName, ...] = get_args(SamplerName)


class _Tally(Observer):
    """Counts one run's trials, and stops the run when the comparison is interrupted."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self.trials = 0

    def say(self, message: str) -> None:
        pass

    def show(self, progress: Progress) -> None:
        if self._stopping.is_set():
            raise KeyboardInterrupt
        self.trials = progress.trials


def parse_samplers(lists: Sequence[str]) -> tuple[SamplerName, ...]:
    """The samplers in comma-separated lists of names, in the order of `SAMPLERS`."""
    names = {name for text in lists for name in text.lower().replace(",", " ").split()}
    if not names or not names <= set(SAMPLERS):
        raise UserError(f"--samplers {','.join(lists)!r}: choose from {', '.join(SAMPLERS)}.")
    return tuple(sampler for sampler in SAMPLERS if sampler in names)


def compare(
    source: Path,
    settings: SearchSettings,
    runs: int,
    observer: Observer,
    samplers: Sequence[SamplerName] = SAMPLERS,
) -> "Comparison":
    """Run k of every sampler has the seed `settings.seed + k`, and so the same validation split."""
    settings = with_defaults(settings.model_copy(update={"protocol": "paper"}))
    name = settings.name or f"{default_name(source)}-comparison"
    searches = [
        settings.model_copy(update={"sampler": sampler, "seed": settings.seed + run})
        for run in range(runs)
        for sampler in samplers
    ]
    with open_resources(source, name, settings, observer) as resources:
        results = _run_all(resources, searches, observer)
        return _publish(resources, settings, searches, results)


def _run_all(
    resources: Resources, searches: list[SearchSettings], observer: Observer
) -> list[SearchResult]:
    from bitnas.engine.run import run_steps

    stopping = threading.Event()
    tallies = [_Tally(stopping) for _ in searches]
    each = searches[0].trials or 0
    futures: list[Future[SearchResult]] = []
    # SA, ILS and TPE have one trial at a time, so only runs side by side keep the workers busy.
    with ThreadPoolExecutor(len(searches)) as pool:
        try:
            while True:
                running = [future for future in futures if not future.done()]
                done = [future.result().trials for future in futures if future.done()]
                if len(done) == len(searches):
                    return [future.result() for future in futures]
                if len(futures) < len(searches) and len(running) <= resources.workers.expected():
                    search, tally = searches[len(futures)], tallies[len(futures)]
                    now = time.monotonic()
                    futures.append(
                        pool.submit(run_steps, resources, search, tally, now, publish=False)
                    )
                    continue
                trials = sum(done) + sum(tallies[futures.index(f)].trials for f in running)
                phase = f"Comparing: {len(done)} of {len(searches)} runs"
                observer.show(Progress(phase, trials, each * len(searches), None, None))
                wait(running, 0.2, FIRST_EXCEPTION)
        finally:
            stopping.set()


def _publish(
    resources: Resources,
    settings: SearchSettings,
    searches: list[SearchSettings],
    results: list[SearchResult],
) -> "Comparison":
    from bitnas.report.comparison import RunOutcome, write_comparison
    from bitnas.tracking.runs import SearchRun

    outcomes = [
        RunOutcome(search.sampler, search.seed, result.best_so_far, result.test.get("test_f1"))
        for search, result in zip(searches, results, strict=True)
    ]
    facts = {
        "runs": len({search.seed for search in searches}),
        "trials": settings.trials,
        "epochs": preset_for(settings).fixed_epochs,
        "image_size": settings.image_size,
        "seed": settings.seed,
    }
    notes = [
        "{runs} runs of each sampler, with {trials} trials of {epochs} epochs.".format(**facts),
        "Fitness is F1 on the validation images. Each run's winner is tested once.",
    ]
    if (classes := len(resources.dataset.classes)) > 2:
        notes.append(f"F1 is macro F1, the mean over {classes:,} classes.")
    key = digest(*(result.run_id for result in results), repr(facts))
    folder = state_folder() / "reports" / resources.name / f"comparison-{key[:8]}"
    comparison = write_comparison(outcomes, folder, title=resources.name, notes=notes)
    run = SearchRun.open(
        resources.store,
        name=resources.name,
        key=key,
        title="comparison",
        params=facts,
        data=resources.record,
    )
    run.log_summary(metrics=comparison.metrics)
    for file in comparison.files:
        run.log_file(file)
    run.end("FINISHED")
    return comparison
