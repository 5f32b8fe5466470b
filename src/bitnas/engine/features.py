"""Has the workers compute frozen features, once for each backbone and resolution."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bitnas.data.dataset import Dataset
from bitnas.engine.dispatch import Dispatcher
from bitnas.engine.feature_cache import FeatureCache, Features, open_cache
from bitnas.errors import BitnasError
from bitnas.space import Design, Headed, Signature
from bitnas.training import tasks
from bitnas.training.jobs import Extracted, Extraction, Rows, TrainingFailed

# Short, so that the workers end together and a kill loses little.
_JOB_SECONDS = 1.0
_FIRST_IMAGES = 16
_MOST_FAILURES = 3


class Extractor:
    def __init__(
        self,
        dispatcher: Dispatcher,
        dataset: Dataset,
        signature: Signature,
        base: Callable[[Design], str | None],
        folder: Path,
    ) -> None:
        self._dispatcher, self._signature, self._base = dispatcher, signature, base
        self._images, self._preprocessing = dataset.development.image_ids, dataset.preprocessing
        self._folder = folder
        self._caches: dict[Headed, FeatureCache] = {}
        # For each extractor, real seconds for each second of the cost model. The latest is last.
        self.paces: dict[Headed, float] = {}

    def missing(self, extractor: Headed, rows: Rows) -> Rows:
        cache = self._cache(extractor)
        return rows[[self._images[row] not in cache for row in rows]]

    def read(self, extractor: Headed, rows: Rows) -> Features:
        return self._cache(extractor).read([self._images[row] for row in rows])

    def compute(self, extractor: Headed, rows: Rows) -> None:
        """Compute the rows that are not cached."""
        dispatcher, waiting = self._dispatcher, self.missing(extractor, rows)
        modelled = extractor.cost(self._signature).seconds
        failures: list[TrainingFailed] = []

        def keep(chunk: Rows, answer: Extracted | TrainingFailed) -> None:
            nonlocal waiting
            if isinstance(answer, TrainingFailed):
                failures.append(answer)
                waiting = np.concatenate([chunk, waiting])
                return
            self._cache(extractor).add([self._images[row] for row in chunk], answer.features)
            self.paces.pop(extractor, None)
            self.paces[extractor] = answer.seconds / len(chunk) / modelled

        while len(waiting) or dispatcher.busy:
            if len(failures) >= _MOST_FAILURES:
                notes = getattr(failures[-1], "__notes__", [])
                raise BitnasError(
                    "\n".join([f"Features could not be computed: {failures[-1]}", *notes])
                )
            if len(waiting) and dispatcher.has_room:
                count = _FIRST_IMAGES
                if extractor in self.paces:
                    count = math.ceil(_JOB_SECONDS / (self.paces[extractor] * modelled))
                chunk, waiting = waiting[:count], waiting[count:]
                job = Extraction(extractor, self._signature, self._base(extractor) or "", chunk)
                dispatcher.call(tasks.run_extraction, job, partial(keep, chunk))
            else:
                dispatcher.wait()

    def _cache(self, extractor: Headed) -> FeatureCache:
        if extractor not in self._caches:
            self._caches[extractor] = open_cache(
                self._folder, extractor, self._signature, self._preprocessing
            )
        return self._caches[extractor]
