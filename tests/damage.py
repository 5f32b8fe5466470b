"""A project that holds every kind of stored file, and what must happen when one is damaged.

The tests try one kind of damage. `python -m benchmarks.survival.damage` tries them all.
"""

import shutil
from contextlib import chdir, suppress
from pathlib import Path

import bitnas
from bitnas.coordinator.explanation import explain
from bitnas.coordinator.search import run_search
from bitnas.coordinator.threshold import set_threshold
from bitnas.engine.progress import Observer
from bitnas.settings import SearchSettings

OPTIONS = {"name": "frail", "epochs": 1, "device": "cpu", "pretrained": "none"}
DAMAGES = {
    "short by 10 bytes": lambda file: file.write_bytes(file.read_bytes()[:-10]),
    "halved": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "emptied": lambda file: file.write_bytes(b""),
    "overwritten": lambda file: file.write_bytes(b"not what was stored\n" * 50),
    "deleted": Path.unlink,
}


class _StoppingBeforeTheTest(Observer):
    def show(self, progress):
        if progress.phase.startswith("Testing"):
            raise KeyboardInterrupt


def _resume(data, options):
    result = bitnas.search(data, trials=3, **options)
    return result.trials, result.test, bitnas.load(f"frail/{result.version}").graph


def _explain(data, _):
    (drawn,) = explain("frail/1", [min(data.glob("*/*"))], None, None, print)
    return drawn.file.read_bytes()


READING = {
    "search again": lambda data, options: bitnas.search(data, trials=2, **options).test,
    "predict": lambda data, _: [each.probability for each in bitnas.load("frail/1").predict(data)],
    "evaluate": lambda data, _: bitnas.evaluate("frail/1", data).as_json(),
}
EXAMINING = {
    "review": lambda data, _: bitnas.review("frail/1", data).suspects,
    "explain": _explain,
    "threshold": lambda *_: set_threshold("frail/1", 0.5).target,
}
RESUMING = {"resume": _resume}


class Project:
    """A finished search, and its extension, stopped when all the training is done."""

    def __init__(self, scratch, data, **options):
        self._scratch, self._data, self._copies = scratch, data, 0
        self._options = options = OPTIONS | options
        self._original = scratch / "original"
        self._original.mkdir()
        self._expected = {}
        with chdir(self._original), suppress(KeyboardInterrupt):
            bitnas.search(data, trials=2, **options)
            run_search(data, SearchSettings(trials=3, **options), _StoppingBeforeTheTest(), 0)
        stored = (file for file in self._original.rglob("*") if file.is_file())
        # Empty files are locks. A model's code is for MLflow's own loader.
        self.files = sorted(
            file.relative_to(self._original)
            for file in stored
            if file.stat().st_size and "code" not in file.relative_to(self._original).parts
        )

    def survives(self, files, damage, commands):
        """Each command gives its usual result, or names a damaged file. Returns those that fail."""
        for name in commands.keys() - self._expected.keys():
            with chdir(self._copy()):
                self._expected[name] = commands[name](self._data, self._options)
        refusals = {}
        with chdir(self._copy()):
            for file in files:
                damage(file)
            for name, command in commands.items():
                try:
                    result = command(self._data, self._options)
                    assert result == self._expected[name], (name, files)
                except bitnas.BitnasError as error:
                    refusals[name] = str(error)
                    assert any(file.name in str(error) for file in files), (name, files, error)
        return refusals

    def _copy(self):
        self._copies += 1
        return shutil.copytree(self._original, self._scratch / str(self._copies))
