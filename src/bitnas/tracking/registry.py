"""Puts a search's model into MLflow's registry."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from bitnas.tracking.mlflow_model import save_mlflow_model
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.runs import KEY_TAG, SearchRun
from bitnas.tracking.store import ignoring
from bitnas.tracking.versions import Versions

__all__ = ["Provenance", "Registered", "register"]


@dataclass
class Registered:
    version: int
    champion: bool


def register(
    run: SearchRun,
    *,
    key: str,
    graph: bytes,
    weights: bytes,
    provenance: Provenance,
    description: str,
    metrics: Mapping[str, float],
    files: Mapping[str, bytes] | None = None,
) -> Registered:
    """Register a version, once for each `key`. If it shows skill, it fills a vacant `champion`."""
    client = run.store.client
    tags = {KEY_TAG: key, **run.data.tags(), **{k: f"{v:.6g}" for k, v in metrics.items()}}
    if run.git_commit:
        tags["git_commit"] = run.git_commit

    def find_or_create() -> int:
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            client.create_registered_model(run.name)
        query = f"name = '{run.name}' AND tags.`{KEY_TAG}` = '{key}'"
        if found := client.search_model_versions(query):
            return int(found[0].version)
        # The files go first, so that no version ever points at half a model.
        place = f"model-{sha256(key.encode()).hexdigest()[:8]}"
        with TemporaryDirectory() as scratch:
            folder = Path(scratch) / "model"
            save_mlflow_model(folder, graph, weights)
            provenance.save(folder)
            for name, content in (files or {}).items():
                (folder / name).write_bytes(content)
            run.artifacts.log_artifacts(str(folder), place)
        created = client.create_model_version(
            run.name,
            f"runs:/{run.run_id}/{place}",
            run.run_id,
            tags,
            description=description,
            await_creation_for=0,
        )
        return int(created.version)

    version = run.store.call(find_or_create)
    versions = Versions(run.store, run.name)
    if versions.champion is None and provenance.shows_skill:
        versions.promote(version, "there was no champion")
    return Registered(version, versions.champion == version)
