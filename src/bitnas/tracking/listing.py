"""A registered model's versions, as facts for `bitnas versions`."""

import json
import re
from dataclasses import asdict, dataclass
from datetime import datetime

from mlflow.entities.model_registry import ModelVersion

from bitnas.errors import UserError
from bitnas.tracking.loading import choose_version, existing_store
from bitnas.tracking.origin import command_of
from bitnas.tracking.versions import METRICS_TAG, Versions

_METRIC = re.compile(r"test_\w+|validation_f1|threshold|members|parameters|flops")


@dataclass(frozen=True)
class Listed:
    name: str
    version: int
    aliases: list[str]
    created: str
    metrics: dict[str, float]  # test scores, parameters and latency
    data_digest: str | None
    dvc_hash: str | None
    labels_dvc_hash: str | None
    git_commit: str | None
    git_dirty: bool | None
    command: str | None
    run_id: str | None

    def as_json(self) -> dict[str, object]:
        return {
            key: value for key, value in asdict(self).items() if key != "metrics"
        } | self.metrics


def list_versions(name: str, which: int | str | None = None) -> list[Listed]:
    """Oldest first. `which` is a number or an alias."""
    if not name:
        raise UserError("Give the name of a registered model, as NAME or NAME/3.")
    versions = Versions(existing_store(name), name)
    numbers = versions.numbers
    if which is not None or not numbers:
        numbers = [choose_version(name, which or 0, numbers, versions.aliases)]
    return [
        _listed(versions[number], sorted(a for a, of in versions.aliases.items() if of == number))
        for number in numbers
    ]


def _listed(version: ModelVersion, aliases: list[str]) -> Listed:
    tags = version.tags
    # The first release gave each metric a tag of its own.
    metrics = json.loads(tags.get(METRICS_TAG, "{}")) or {
        key: float(value)
        for key, value in tags.items()
        if _METRIC.fullmatch(key) and re.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d+)?", value)
    }
    created = datetime.fromtimestamp(version.creation_timestamp // 1000).astimezone()
    return Listed(
        name=version.name,
        version=int(version.version),
        aliases=aliases,
        created=created.isoformat(),
        metrics=metrics,
        data_digest=tags.get("data_digest"),
        dvc_hash=tags.get("dvc_hash"),
        labels_dvc_hash=tags.get("labels_dvc_hash"),
        git_commit=tags.get("git_commit"),
        git_dirty=tags["git_dirty"] == "true" if "git_dirty" in tags else None,
        command=command_of(tags),
        run_id=version.run_id or None,
    )
