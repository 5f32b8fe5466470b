"""The data, workers and MLflow store that a search, or the many of a comparison, run with."""

import errno
import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from bitnas.data.dataset import Dataset
from bitnas.data.prepare import prepare
from bitnas.data.sources.memory import Data, path_of
from bitnas.data.versioning import dvc_hash
from bitnas.engine.folds import with_even_classes
from bitnas.engine.presets import preset_for
from bitnas.engine.progress import Observer, Progress
from bitnas.engine.weights import Weights, find_weights
from bitnas.errors import DISK_FULL, BitnasError
from bitnas.settings import NAME_BYTES, SearchSettings
from bitnas.tracking.store import Store, state_folder
from bitnas.training import tasks
from bitnas.workers.interface import Workers
from bitnas.workers.local import LocalWorkers

if TYPE_CHECKING:
    from bitnas.tracking.runs import DataRecord


@dataclass(frozen=True)
class Resources:
    name: str
    source: Data
    dataset: Dataset
    record: "DataRecord"
    start: Callable[[], Workers]  # starts them on its first call
    store: Store
    weights: Weights

    @property
    def workers(self) -> Workers:
        return self.start()


def default_name(source: Data) -> str:
    if not (path := path_of(source)):
        return "images"
    path = path.resolve()
    stem = path.name if path.is_dir() else path.stem
    name = re.sub(r"[^\w.-]+", "-", stem).strip("-.")[:80]
    name = name.encode()[:NAME_BYTES].decode(errors="ignore")
    return re.sub(r"(?i)\.(onnx)$", r"-\1", name) or "model"


@contextmanager
def open_resources(
    source: Data, name: str, settings: SearchSettings, observer: Observer
) -> Iterator[Resources]:
    preset = preset_for(settings)
    observer.show(Progress("Reading the images", 0, settings.trials, None, settings.time))
    try:
        with ExitStack() as stack:
            named = settings.model_copy(update={"name": name})
            workers = cache(lambda: stack.enter_context(start_workers(named)))
            # They take seconds to import torch, so they start first, unless they may not be needed.
            early = None if _may_have_finished(name, settings) else workers()
            weights = find_weights(settings, workers, observer.say)
            for note in weights.notes:
                observer.say(note)
            if early and weights.files:
                for _ in range(early.expected()):
                    early.submit(tasks.load_backbones)
            dataset = prepare(
                source, settings, state=state_folder(), name=name, large=bool(weights.files)
            )
            for line in dataset.audit.lines(with_names=True):
                observer.say(line)
            if preset.cut_classes and dataset.audit.test_split == "held out":
                dataset = replace(dataset, test=with_even_classes(dataset.test))
            record = _record(source, settings, dataset)
            yield Resources(name, source, dataset, record, workers, Store.open(), weights)
    except OSError as error:
        if error.errno in DISK_FULL:
            problem = "the disk is full. Free some space, then run the same command to resume"
        elif error.errno in (errno.EACCES, errno.EROFS):
            problem = f"{error.strerror}: {error.filename}"
        else:
            raise
        raise BitnasError(f"Cannot write under {state_folder()}: {problem}.") from None


def _may_have_finished(name: str, settings: SearchSettings) -> bool:
    """Whether a search of this name and budget has. Only the data can tell if it is this one."""
    budget = [settings.time, settings.trials]
    for file in (state_folder() / "studies" / name).glob("*/state.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            rounds = json.loads(file.read_bytes())["rounds"]
            if any(each["result"] and each["budget"] == budget for each in rounds):
                return True
    return False


def start_workers(settings: SearchSettings) -> Workers:
    if settings.scheduler:
        from bitnas.workers.cluster import ClusterWorkers

        owner = settings.model_dump_json(exclude={"time", "trials", "device", "workers"})
        return ClusterWorkers(settings.scheduler, settings.device, owner)
    return LocalWorkers(settings.workers, settings.device)


def _record(source: Data, settings: SearchSettings, dataset: Dataset) -> "DataRecord":
    from bitnas.tracking.runs import DataRecord  # imports MLflow, which must not delay the workers

    path = path_of(source)
    labels = dvc_hash(settings.labels) if settings.labels else None
    place = {"workers", "device", "scheduler"}
    return DataRecord(
        path.resolve().name if path else "in memory",
        dataset.digest,
        dvc_hash(path) if path else "none",
        labels,
        arguments=[str(path or "DATA"), *settings.arguments(without=place)],
        public_arguments=["DATA", *settings.arguments(without=place, private=True)],
    )
