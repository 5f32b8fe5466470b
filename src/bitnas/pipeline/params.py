"""params.yaml, read through the settings model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bitnas.data.splits.records import plain_name
from bitnas.errors import UserError
from bitnas.settings import DataSettings, SearchSettings

PARAMS_FILE = Path("params.yaml")
# DVC puts the name in a shell command and in a dotted path to its parameters.
DATASET_NAME = re.compile(r"\w[\w-]{0,99}")

DATA_KEYS = [key for key in DataSettings.model_fields if key != "labels"]
# The protocol decides the test fraction, so a change to it must rerun `prepare`.
_PREPARE_KEYS = [*DATA_KEYS, "protocol", "name"]
_SEARCH_KEYS = [key for key in SearchSettings.model_fields if key not in {*_PREPARE_KEYS, "labels"}]


@dataclass(frozen=True)
class DatasetParams:
    images: Path
    settings: SearchSettings
    name: str  # of the experiment and the model


def read_params() -> dict[str, Any]:
    try:
        # DVC's own parser. PyYAML would read a class called `no` as False, and 1e-3 as text.
        content = YAML(typ="safe", pure=True).load(PARAMS_FILE)
    except FileNotFoundError:
        raise UserError(f"There is no {PARAMS_FILE} here. Run `bitnas init` first.") from None
    except (OSError, YAMLError) as error:
        raise UserError(f"{PARAMS_FILE} cannot be read: {error}") from None
    return _mapping(content, "its top level")


def fetch_params(name: str) -> tuple[str | None, str | None]:
    """The source and the checksum that stand in for the catalogue's, where given."""
    entry = _mapping(_entry("fetch", name), f"fetch.{name}", ["source", "sha256"])
    source, sha256 = (entry.get(key) for key in ("source", "sha256"))
    return str(source) if source else None, str(sha256) if sha256 else None


def dataset_params(name: str) -> DatasetParams:
    place = f"datasets.{name}"
    entry = _mapping(_entry("datasets", name), place, ["images", "labels", "prepare", "search"])
    if not DATASET_NAME.fullmatch(name):
        raise UserError(f"{PARAMS_FILE}: name {place} with letters, digits, '_' and '-' only.")
    if not all(isinstance(entry.get(key), str) for key in ("images", "labels")):
        raise UserError(
            f"{PARAMS_FILE}: {place} needs the paths `images` and `labels`. "
            "Without a separate table of labels, give the same path for both."
        )
    images, labels = Path(entry["images"]), Path(entry["labels"])
    options = _mapping(entry.get("prepare"), f"{place}.prepare", _PREPARE_KEYS)
    options |= _mapping(entry.get("search"), f"{place}.search", _SEARCH_KEYS)
    model = str(options.pop("name", None) or name)
    if plain_name(model) != name:
        raise UserError(f"{PARAMS_FILE}: for the name {model}, call {place} {plain_name(model)}.")
    try:
        table = None if labels == images else labels
        settings = SearchSettings.parse(name=model, labels=table, **options)
        return DatasetParams(images, settings, model)
    except UserError as error:
        raise UserError(f"{PARAMS_FILE}, {place}: {error}") from None


def _entry(section: str, name: str) -> object:
    entries = _mapping(read_params().get(section), section)
    if name not in entries:
        known = ", ".join(entries) or "none"
        raise UserError(f"{PARAMS_FILE} has no {name!r} under `{section}`. It has: {known}.")
    return entries[name]


def _mapping(value: object, place: str, allowed: Sequence[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise UserError(f"{PARAMS_FILE}: {place} must be lines of `key: value`.")
    mapping = {str(key): item for key, item in (value or {}).items()}
    if allowed and (unknown := [key for key in mapping if key not in allowed]):
        raise UserError(
            f"{PARAMS_FILE}: {place} has no setting {unknown[0]!r}. It takes {', '.join(allowed)}."
        )
    return mapping
