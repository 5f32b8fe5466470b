"""Lists a search's data again, to find the images that a model knows only by their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.cache.scan import Decoded, Surveyed, decode_all, pictures, survey
from bitnas.data.cache.store import open_cache
from bitnas.data.labels.discovery import read_source
from bitnas.data.sources.memory import Data
from bitnas.data.sources.samples import Sample
from bitnas.images.preprocessing import Preprocessing
from bitnas.settings import DataSettings


@dataclass(frozen=True)
class Listing:
    samples: list[Sample]  # every labelled image, whether or not a search would use it
    decoded: dict[str, Decoded]  # by name, for those that are readable
    takes_table: bool  # whether --labels could label this data
    state: Path

    def image_id(self, sample: Sample) -> str | None:
        found = self.decoded.get(sample.file.name)
        return found.image_id if found else None

    def pixels(self, names: Sequence[str]) -> list[NDArray[np.uint8]]:
        with open_cache(self.state) as cache:
            stored = pictures([self.decoded[name] for name in names], cache)
        return [np.atleast_3d(np.asarray(picture)) for picture in stored]


def relist(data: Data, settings: DataSettings, rule: Preprocessing, state: Path) -> Listing:
    """Nothing is split, so no record of a test split changes."""
    source = read_source(data, settings)
    files = {sample.file.name: sample.file for sample in source.samples}
    with open_cache(state) as cache:
        surveyed = survey(list(files.values()), cache, rule.decoding)
        readable = [each for each in surveyed if isinstance(each, Surveyed)]
        results = zip(readable, decode_all(readable, rule, cache), strict=True)
    decoded = {each.file.name: image for each, image in results if isinstance(image, Decoded)}
    takes_table = isinstance(data, Path) and source.labelled_by != "the .npz"
    return Listing(source.samples, decoded, takes_table, state)
