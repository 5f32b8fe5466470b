"""A search that 0.1.0 began goes on with the images, groups and folds that it began with."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bitnas.data.prepare import prepare
from bitnas.engine.folds import with_even_classes
from bitnas.engine.presets import preset_for
from bitnas.engine.resources import Resources
from bitnas.errors import UserError
from bitnas.settings import SearchSettings
from bitnas.tracking.store import state_folder


def as_first_searched(
    resources: Resources,
    settings: SearchSettings,
    key_of: Callable[[str], str],
    say: Callable[[str], None],
) -> Resources:
    """With the dataset of such a search, if this is one. `key_of` takes a dataset's digest."""
    studies, today = state_folder() / "studies" / resources.name, resources.dataset
    keys = {folder.name.partition("-")[0] for folder in studies.glob("*-*") if _is_first(folder)}
    if not keys:
        return resources
    dataset = today
    if key_of(today.digest) not in keys:
        with suppress(UserError):  # 0.1.0 could not have searched this data.
            dataset = prepare(
                resources.source,
                settings,
                state=state_folder(),
                name=resources.name,
                first_release=True,
            )
        if key_of(dataset.digest) not in keys:
            return resources
        leaks = len(set(dataset.development.names) - set(today.development.names))
        say(
            "This search was begun by bitnas 0.1.0, and keeps the images and folds that it had"
            + (f", with {leaks:,} of the leaks dropped above" if leaks else "")
            + ". To search the data as audited above, give another --seed."
        )
        if preset_for(settings).cut_classes and dataset.audit.test_split == "held out":
            dataset = replace(dataset, test=with_even_classes(dataset.test))
    dataset = replace(dataset, development=replace(dataset.development, folds_by_kind=False))
    record = replace(resources.record, digest=dataset.digest)
    return replace(resources, dataset=dataset, record=record)


def _is_first(folder: Path) -> bool:
    mark = folder / "first-release"  # Going on saves the state in today's format.
    with suppress(OSError, ValueError, KeyError, TypeError):  # Damage is for its reader to name.
        if json.loads((folder / "state.json").read_bytes())["format"] == 1:
            mark.touch()
    return mark.exists()
