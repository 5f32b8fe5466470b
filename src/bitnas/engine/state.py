"""What a search keeps on disk so that it can be resumed: a folder in mlruns/studies/NAME/."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from bitnas.engine.plan import Budget
from bitnas.engine.result import SearchResult
from bitnas.errors import DamagedFile, UserError
from bitnas.storage import read_versioned, remove_drafts, write_whole
from bitnas.training.jobs import Trained

FORMAT_VERSION = 2
_STATE_FILE, _SPARE_FILE = "state.json", "state.spare.json"
_PREDICTIONS = ("rows", "logits")


class Round(BaseModel, frozen=True):
    """One budget's pass from exploring to registering. A larger budget adds a round."""

    budget: Budget
    training_seconds: float | None = None  # what was left when its first trial could start
    screened: int = 0  # how many of the steps that come before exploring are done
    explored: bool = False
    finalists: list[int] | None = None  # trial numbers
    members: int | None = None
    result: SearchResult | None = None


class State(BaseModel, frozen=True):
    format: int = FORMAT_VERSION
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    spent: float = 0.0
    folds: int | None = None  # the most that a trial may use; fixed, so that trials compare
    explored_trials: int = 0  # that the journal must hold, since later steps build on them
    core_pace: float | None = None  # fixed, so that --max-latency cuts every trial alike
    rounds: list[Round]


class SearchFolder:
    def __init__(self, path: Path, state: State) -> None:
        self.path = path
        self.state = state
        self.journal = path / "journal.log"

    @property
    def round(self) -> Round:
        return self.state.rounds[-1]

    def note(self, **facts: Any) -> None:
        """Change these fields of the state, and save it."""
        self.state = self.state.model_copy(update=facts | {"format": FORMAT_VERSION})
        content = self.state.model_dump_json().encode()
        write_whole(self.path / _STATE_FILE, content)
        if facts.keys() != {"spent"}:  # which changes twice a second
            write_whole(self.path / _SPARE_FILE, content)

    def note_round(self, **facts: Any) -> None:
        self.note(rounds=[*self.state.rounds[:-1], self.round.model_copy(update=facts)])

    def erase(self) -> None:
        shutil.rmtree(self.path)

    def keep(self, name: str, trained: Trained) -> None:
        facts = dict(vars(trained))
        arrays = facts.pop("weights") | {f"scored.{key}": facts.pop(key) for key in _PREDICTIONS}
        write_whole(self._file(name), save(arrays, {"facts": json.dumps(facts)}))

    def kept(self, name: str) -> Trained | None:
        """None if the file is missing or damaged: the training can be run again."""
        try:
            with safe_open(self._file(name), "numpy") as file:
                facts = json.loads(file.metadata()["facts"])
            arrays = load_file(self._file(name))
        except (FileNotFoundError, SafetensorError):
            return None
        facts |= {key: arrays.pop(f"scored.{key}") for key in _PREDICTIONS}
        return Trained(weights=arrays, **facts)

    def discard(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)

    def _file(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"


@contextmanager
def claim(studies: Path, key: str, budget: Budget) -> Iterator[tuple[SearchFolder, Round]]:
    """Lock the search with this data and these settings that `budget` resumes or extends.

    There is a new one if `budget` is smaller than that of every earlier search.
    """
    studies.mkdir(parents=True, exist_ok=True)
    lock = FileLock(studies / f"{key}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"This search is already running under the name {studies.name}. "
            "Wait for it, or give this one another --name."
        ) from None
    try:
        folder, chosen = _choose(studies, key, budget)
        folder.note()
        remove_drafts(folder.path)
        yield folder, chosen
    finally:
        lock.release()


def _choose(studies: Path, key: str, budget: Budget) -> tuple[SearchFolder, Round]:
    folders = [_read(path) for path in sorted({f.parent for f in studies.glob(f"{key}-*/state*")})]
    for folder in folders:
        for known in folder.state.rounds:
            if known.budget == budget and (known.result or known is folder.round):
                return folder, known
    smaller = [folder for folder in folders if budget.covers(folder.round.budget)]
    if smaller:
        folder = max(smaller, key=lambda folder: folder.state.spent)
        folder.note(rounds=[*folder.state.rounds, Round(budget=budget)])
    else:
        path = studies / f"{key}-{uuid.uuid4().hex[:6]}"
        folder = SearchFolder(path, State(rounds=[Round(budget=budget)]))
    return folder, folder.round


def _read(path: Path) -> SearchFolder:
    def read(name: str) -> SearchFolder:
        fix = f"Delete the folder {path} to start that search again."
        state = read_versioned(path / name, FORMAT_VERSION, State.model_validate, fix)
        return SearchFolder(path, state)

    try:
        return read(_STATE_FILE)
    except DamagedFile:
        with suppress(DamagedFile):
            return read(_SPARE_FILE)
        raise
