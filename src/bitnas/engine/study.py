"""The Optuna study of a search: its sampler, and its journal on disk."""

from collections.abc import Callable
from pathlib import Path

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import TrialState

from bitnas.engine.presets import Preset
from bitnas.engine.trial import Trial, ranked
from bitnas.errors import DamagedFile
from bitnas.samplers import BUMDASampler, GASampler, ILSSampler, SASampler
from bitnas.samplers.adapter import BitSampler
from bitnas.settings import SamplerName

_OURS = {"bumda": BUMDASampler, "ga": GASampler, "sa": SASampler, "ils": ILSSampler}
_CONTROLS = {"random": RandomSampler, "tpe": TPESampler}
_RESULT = "trial"


class _AlreadyLocked(BaseJournalFileLock):
    """The search's folder is locked. Optuna's own lock file would outlive a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Study:
    def __init__(
        self,
        journal: Path,
        preset: Preset,
        sampler: SamplerName,
        seed: int,
        log: Callable[[Trial], None],
    ) -> None:
        """`log` is given every finished trial, those of earlier commands too."""
        (self.family,) = preset.families
        self._log, self._leading = log, max(1, preset.finalists)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._sampler_name, self._seed = sampler, seed
        self._sampler: BaseSampler = (
            _OURS[sampler](seed=seed, faithful=preset.faithful)
            if sampler in _OURS
            else _CONTROLS[sampler](seed=seed)
        )
        self._study = optuna.create_study(
            storage=_open_journal(journal),
            study_name="search",
            direction="maximize",
            sampler=self._sampler,
            load_if_exists=True,
        )
        self._bit_names = self.family.space.bit_names
        stored = self._study.get_trials(deepcopy=False)
        for design in self.family.starts[len(stored) :]:
            self._study.enqueue_trial(self.family.space.encode(design))

        self.finished: list[Trial] = []
        self._open: dict[int, optuna.Trial] = {}
        for frozen in stored:
            if _RESULT in frozen.user_attrs:
                self.finished.append(Trial.model_validate(frozen.user_attrs[_RESULT]))
                if frozen.state == TrialState.RUNNING:
                    self._close(self.finished[-1])
            elif frozen.state == TrialState.RUNNING:
                self._open[frozen.number] = optuna.Trial(self._study, frozen._trial_id)
        for trial in self.finished:
            log(trial)

    @property
    def asked(self) -> int:
        return len(self.finished) + len(self._open)

    def interrupted(self) -> list[tuple[int, dict[str, int]]]:
        """The number and bits of each trial that an earlier command started and did not finish."""
        return [(number, self._bits(trial)) for number, trial in self._open.items()]

    def ask(self) -> tuple[int, dict[str, int]]:
        trial = self._study.ask()
        self._open[trial.number] = trial
        return trial.number, self._bits(trial)

    def tell(self, trial: Trial) -> None:
        self._open.pop(trial.number).set_user_attr(_RESULT, trial.model_dump(mode="json"))
        self._close(trial)
        self.finished.append(trial)
        self._log(trial)

    def leaders(self) -> list[Trial]:
        """The best trials so far: those that may reach the finals, and whose weights are kept."""
        return ranked(self.finished)[: self._leading]

    def independent_trials(self, if_random: int) -> int:
        """How many trials can be asked at once without changing what the sampler would do."""
        if isinstance(self._sampler, BitSampler):
            return self._sampler.independent_trials(self._study)
        return if_random if self._sampler_name == "random" else int(not self._open)

    def bit_probabilities(self) -> list[dict[str, float]]:
        if isinstance(self._sampler, BUMDASampler):
            return self._sampler.bit_probabilities(self._study)
        return []

    def _bits(self, trial: optuna.Trial) -> dict[str, int]:
        if self._sampler_name in _CONTROLS:
            # Optuna's samplers would start their random numbers again after a resume.
            seed = (self._seed * 1_000_003 + trial.number) % 2**32
            self._study.sampler = _CONTROLS[self._sampler_name](seed=seed)
        return {bit: trial.suggest_categorical(bit, (0, 1)) for bit in self._bit_names}

    def _close(self, trial: Trial) -> None:
        state = TrialState.FAIL if trial.fitness is None else TrialState.COMPLETE
        self._study.tell(trial.number, trial.fitness, state)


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
