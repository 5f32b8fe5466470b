"""`bitnas.search`."""

import time
from typing import Any

from bitnas.data.sources.memory import Data, take_data
from bitnas.engine.presets import with_defaults
from bitnas.engine.progress import Observer
from bitnas.engine.resources import default_name, open_resources
from bitnas.engine.result import SearchResult
from bitnas.settings import SearchSettings


def search(data: Any, **options: Any) -> SearchResult:
    """Search, train the winner, test it once and register it.

    `data` is a folder, zip or .npz; a data frame of images and labels; or paths, PIL images, arrays
    or tensors, with `labels` and optionally `groups` for each.
    The options are those of `bitnas search`, with `_` for `-`.
    Calling it again with the same arguments resumes the search, or returns its result.

        result = bitnas.search("xrays/", positive="PNEUMONIA", time="10m")
        bitnas.load(result.model).predict(["new.jpeg"])
    """
    source = take_data(data, options)
    return run_search(source, SearchSettings.parse(**options), Observer(), time.monotonic())


def run_search(
    source: Data, settings: SearchSettings, observer: Observer, started: float
) -> SearchResult:
    """`started` is the `time.monotonic()` from which the time limit counts."""
    settings = with_defaults(settings)
    with open_resources(
        source, settings.name or default_name(source), settings, observer
    ) as resources:
        # Only now, so that Optuna and Matplotlib load while the workers load torch.
        from bitnas.engine.run import run_steps

        return run_steps(resources, settings, observer, started, publish=True)
