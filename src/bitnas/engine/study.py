"""The Optuna study of a search: its sampler, and its journal on disk."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import TrialState

from bitnas.engine.presets import Preset
from bitnas.engine.trial import Trial, ranked
from bitnas.errors import DamagedFile
from bitnas.samplers import BUMDASampler, GASampler, ILSSampler, SASampler
from bitnas.samplers.adapter import BitSampler
from bitnas.settings import SamplerName
from bitnas.space import Design, Family

_OURS = {"bumda": BUMDASampler, "ga": GASampler, "sa": SASampler, "ils": ILSSampler}
_CONTROLS = {"random": RandomSampler, "tpe": TPESampler}
_RESULT = "trial"


class _AlreadyLocked(BaseJournalFileLock):
    """The search's folder is locked. Optuna's own lock file would outlive a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Proposal(NamedTuple):
    number: int  # among all the search's trials
    family: Family
    bits: dict[str, int]


class Study:
    """One Optuna study for each family, since their bits differ, in one journal."""

    def __init__(
        self,
        journal: Path,
        preset: Preset,
        sampler: SamplerName,
        seed: int,
        log: Callable[[Trial], None],
    ) -> None:
        """`log` is given every finished trial, those of earlier commands too."""
        self._log, self._leading = log, max(1, preset.finalists)
        self._sampler_name, self._seed = sampler, seed
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = _open_journal(journal)
        self._studies: dict[str, optuna.Study] = {}
        self.finished: list[Trial] = []
        running: list[tuple[Family, optuna.Trial]] = []
        for family in preset.families:
            self._studies[family.name] = study = optuna.create_study(
                storage=storage,
                # The last family is in every search.
                study_name="search" if family is preset.families[-1] else family.name,
                direction="maximize",
                sampler=_OURS[sampler](seed=seed, faithful=preset.faithful)
                if sampler in _OURS
                else _CONTROLS[sampler](seed=seed),
                load_if_exists=True,
            )
            stored = study.get_trials(deepcopy=False)
            # Which of a headed family's starts are tried depends on the time that they take.
            for design in () if family.headed else family.starts[len(stored) :]:
                study.enqueue_trial(family.space.encode(design))
            for frozen in stored:
                if _RESULT in frozen.user_attrs:
                    self.finished.append(Trial.model_validate(frozen.user_attrs[_RESULT]))
                    if frozen.state == TrialState.RUNNING:
                        _close(study, frozen.number, self.finished[-1])
                elif frozen.state == TrialState.RUNNING:
                    running.append((family, optuna.Trial(study, frozen._trial_id)))
        self.finished.sort(key=lambda trial: trial.number)
        taken = {trial.number for trial in self.finished}
        free = (number for number in count() if number not in taken)
        running.sort(key=lambda each: str(each[1].datetime_start))  # as asked, across the families
        self._open = {next(free): each for each in running}
        for trial in self.finished:
            log(trial)

    @property
    def asked(self) -> int:
        return len(self.finished) + len(self._open)

    def interrupted(self) -> list[Proposal]:
        """The trials that an earlier command started and did not finish."""
        return list(map(self._proposal, self._open))

    def ask(self, family: Family, design: Design | None = None) -> Proposal:
        """The sampler's next proposal, or else this design."""
        study, number = self._studies[family.name], self.asked
        if design:
            study.enqueue_trial(family.space.encode(design))
        self._open[number] = (family, study.ask())
        return self._proposal(number)

    def tell(self, trial: Trial) -> None:
        _, asked = self._open.pop(trial.number)
        asked.set_user_attr(_RESULT, trial.model_dump(mode="json"))
        _close(asked.study, asked.number, trial)
        self.finished.append(trial)
        self._log(trial)

    def leaders(self) -> list[Trial]:
        """The best trainings so far: those that may reach the finals, and whose weights are kept.

        Beside frozen features, the best are those that add most to them.
        """
        trainings = [trial for trial in ranked(self.finished) if trial.design.trains]
        return sorted(trainings, key=lambda trial: -trial.metrics.get("gain", 0))[: self._leading]

    def independent_trials(self, family: Family, if_random: int) -> int:
        """How many trials can be asked at once without changing what the sampler would do."""
        study = self._studies[family.name]
        if isinstance(study.sampler, BitSampler):
            return study.sampler.independent_trials(study)
        return if_random if self._sampler_name == "random" else int(not self._open)

    def bit_probabilities(self, family: str) -> list[dict[str, float]]:
        study = self._studies[family]
        if isinstance(study.sampler, BUMDASampler):
            return study.sampler.bit_probabilities(study)
        return []

    def _proposal(self, number: int) -> Proposal:
        family, trial = self._open[number]
        if self._sampler_name in _CONTROLS:
            # Optuna's samplers would start their random numbers again after a resume.
            seed = (self._seed * 1_000_003 + number) % 2**32
            trial.study.sampler = _CONTROLS[self._sampler_name](seed=seed)
        bits = {bit: trial.suggest_categorical(bit, (0, 1)) for bit in family.space.bit_names}
        return Proposal(number, family, bits)


def _close(study: optuna.Study, number: int, trial: Trial) -> None:
    study.tell(
        number, trial.fitness, TrialState.FAIL if trial.fitness is None else TrialState.COMPLETE
    )


def damaged_journal(journal: Path) -> DamagedFile:
    fix = f"Restore it, or delete the folder {journal.parent} to start that search again."
    return DamagedFile(journal, fix)


def _open_journal(journal: Path) -> JournalStorage:
    _drop_torn_line(journal)
    try:
        return JournalStorage(JournalFileBackend(str(journal), _AlreadyLocked()))
    except (ValueError, KeyError):
        raise damaged_journal(journal) from None


def _drop_torn_line(journal: Path) -> None:
    """A kill or a full disk can leave half a line, which would spoil the next one."""
    with journal.open("ab+") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
