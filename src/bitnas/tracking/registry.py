"""Puts a search's model into MLflow's registry."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from bitnas.storage import digest
from bitnas.tracking.liveness import KEY_TAG
from bitnas.tracking.mlflow_model import save_mlflow_model
from bitnas.tracking.origin import Origin
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.runs import experiment_of
from bitnas.tracking.store import ignoring, state_location
from bitnas.tracking.versions import METRICS_TAG, Versions

__all__ = ["Provenance", "Registered", "register"]

_SHOWN_METRICS = ("test_f1", "parameters", "latency_ms")
_GRAPH_TAG = "bitnas.graph"


@dataclass
class Registered:
    version: int
    champion: bool


def _rounded(value: float) -> float:
    """A count, such as of parameters, keeps every digit."""
    return int(value) if float(value).is_integer() and value > 1 else float(f"{value:.6g}")


def register(
    origin: Origin,
    *,
    key: str,
    graph: bytes,
    weights: bytes,
    provenance: Provenance,
    description: str,
    metrics: Mapping[str, float],
    files: Mapping[str, bytes] | None = None,
) -> Registered:
    """Register a version, once for each `key`. If it shows skill, it fills a vacant `champion`.

    A version whose files were lost gets them back if the graph is the same, and else a successor.
    """
    store, name, client = origin.store, origin.name, origin.store.client
    rounded = {metric: _rounded(value) for metric, value in metrics.items()}
    tags = {
        KEY_TAG: key,
        **origin.tags,
        **{metric: str(rounded[metric]) for metric in _SHOWN_METRICS if metric in metrics},
        METRICS_TAG: json.dumps(rounded),
        _GRAPH_TAG: digest(graph),
    }

    def upload(uri: str) -> None:
        record = provenance.sealed(state_location(), name) if store.remote else provenance
        with TemporaryDirectory() as scratch:
            folder = Path(scratch) / "model"
            save_mlflow_model(folder, graph, weights)
            record.save(folder)
            for file, content in (files or {}).items():
                (folder / file).write_bytes(content)
            store.upload(folder, uri)

    def of_key() -> list[ModelVersion]:
        found = client.search_model_versions(f"name = '{name}' AND tags.`{KEY_TAG}` = '{key}'")
        return sorted(found, key=lambda version: int(version.version))

    def find_or_create() -> int:
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            client.create_registered_model(name)
        for found in of_key()[-1:]:
            if Versions(store, name).has_files(int(found.version)):
                return int(found.version)
            if found.tags.get(_GRAPH_TAG) == tags[_GRAPH_TAG]:
                upload(client.get_model_version_download_uri(name, found.version))
                return int(found.version)
        # runs:/RUN/model stays the run's first version, whatever is derived from it.
        later = client.search_model_versions(f"run_id = '{origin.run_id}'", max_results=1)
        title = f"model-{digest(key, graph)[:8]}" if later else "model"
        # `mlflow gc` empties a deleted run, but spares a logged model that a version uses.
        model = client.create_logged_model(experiment_of(store, name), title, origin.run_id)
        upload(model.artifact_location)  # First, so that no version ever points at half a model.
        client.finalize_logged_model(model.model_id, "READY")
        created = client.create_model_version(
            name,
            model.artifact_location,
            origin.run_id,
            tags,
            description=description,
            await_creation_for=0,
            model_id=model.model_id,
        )
        return int(created.version)

    version = store.call(find_or_create)
    versions = Versions(store, name)
    lost = {int(each.version) for each in store.call(of_key)} - {version}
    if versions.champion in lost:
        versions.promote(version, "the champion's files were lost, and this is the same search")
    elif versions.champion is None and provenance.shows_skill:
        versions.promote(version, "there was no champion")
    return Registered(version, versions.champion == version)
