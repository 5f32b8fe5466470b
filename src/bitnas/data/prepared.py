"""A whole prepared dataset in the cache, so that unchanged data costs only a listing."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
import PIL

from bitnas.data.audit import Audit
from bitnas.data.cache.store import Cache
from bitnas.data.copies.search import COPIES_VERSION
from bitnas.data.dataset import Dataset, Part
from bitnas.data.labels.source import Source
from bitnas.data.splits.holdout import Ledger
from bitnas.images.picture import DECODING
from bitnas.images.preprocessing import Preprocessing
from bitnas.settings import DataSettings
from bitnas.storage import digest

_ARRAYS = {"labels": np.int64, "kinds": np.int64, "groups": np.int64, "validation": np.bool_}
_LISTS = ("names", "image_ids", "wave_signs", "group_ids")


class PreparedCache:
    """The dataset that these files, labels and settings give, with the ledger as it then stands."""

    def __init__(
        self,
        cache: Cache,
        found: Source,
        settings: DataSettings,
        ledger: Ledger | None,
        variant: object,
    ) -> None:
        self._cache, self._ledger = cache, ledger
        self._is_certain = all(sample.file.stamp for sample in found.samples)
        files = [(s.file.name, s.file.stamp, s.label, s.split, s.group) for s in found.samples]
        self._inputs = digest(
            json.dumps(files),
            repr(found.account()),
            repr([getattr(settings, field) for field in DataSettings.model_fields]),
            repr(variant),
            version("bitnas"),
            repr([*_ARRAYS, *_LISTS, *Audit.model_fields, *Dataset.__annotations__]),
            PIL.__version__,
            str(DECODING),
            COPIES_VERSION,
        )

    def recall(self) -> Dataset | None:
        key = self._key()
        if not (record := self._cache.get([key]).get(key)):
            return None
        stored = json.loads(record)
        try:
            development, test = map(self._part, stored["parts"])
        except (OSError, ValueError, EOFError):  # An array was deleted or cut short.
            return None
        audit = Audit.model_validate(stored["audit"])
        rule = Preprocessing.from_record(stored["rule"])
        return Dataset(
            development, test, audit.class_names, rule, stored["digest"], audit, stored["groups"]
        )

    def remember(self, dataset: Dataset) -> None:
        if not self._is_certain or dataset.audit.unreadable:
            return
        parts = [
            {"file": part.path.name}
            | {column: getattr(part, column).tolist() for column in _ARRAYS}
            | {column: getattr(part, column) for column in _LISTS}
            for part in (dataset.development, dataset.test)
        ]
        stored = {"parts": parts, "digest": dataset.digest, "audit": dataset.audit.model_dump()}
        stored["groups"] = dataset.image_groups
        stored["rule"] = vars(dataset.preprocessing)
        self._cache.put({self._key(): json.dumps(stored).encode()})

    def _key(self) -> str:
        sides = json.dumps(self._ledger and self._ledger.in_test, sort_keys=True)
        return "dataset:" + digest(self._inputs, sides)

    def _part(self, stored: dict[str, Any]) -> Part:
        path = self._cache.folder / stored["file"]
        columns = {name: stored[name] for name in _LISTS}
        columns |= {name: np.array(stored[name], kind) for name, kind in _ARRAYS.items()}
        return Part(path, np.load(path, mmap_mode="r"), **columns)
