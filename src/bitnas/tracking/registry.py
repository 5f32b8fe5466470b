"""Model versions in MLflow's registry, and the `champion` alias."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from bitnas.errors import UserError
from bitnas.tracking.loading import CHAMPION, no_such_model
from bitnas.tracking.mlflow_model import save_mlflow_model
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.runs import KEY_TAG, SearchRun
from bitnas.tracking.store import Store, ignoring

__all__ = ["Provenance", "Registered", "Versions", "register"]

_EARLIER_CHAMPIONS = "bitnas.earlier_champions"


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
) -> Registered:
    """Register a version, once for each `key`. It becomes champion if the name has none."""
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
            run.artifacts.log_artifacts(str(folder), place)
        created = client.create_model_version(
            run.name, f"runs:/{run.run_id}/{place}", run.run_id, tags, description=description
        )
        return int(created.version)

    version = run.store.call(find_or_create)
    versions = Versions(run.store, run.name)
    if versions.champion is None:
        versions.promote(version, "there was no champion")
    return Registered(version, versions.champion == version)


class Versions:
    """The versions of one registered model. Each move of `champion` is written on them."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self.champion, self._versions = store.call(self._read)
        self.numbers = sorted(self._versions)

    def promote(self, version: int, reason: str) -> None:
        earlier = [] if self.champion is None else [*self._earlier_champions(), self.champion]
        self._move(version, earlier, reason)

    def roll_back(self) -> int:
        """Undo the latest promotion not yet undone, and return the champion that comes back."""
        earlier = self._earlier_champions()
        while earlier:
            version = earlier.pop()
            if version in self._versions and version != self.champion:
                self._move(version, earlier, "rolled back")
                return version
        raise UserError(f"{self._name} has no earlier champion to go back to.")

    def _read(self) -> tuple[int | None, dict[int, ModelVersion]]:
        client = self._store.client
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            champion = client.get_registered_model(self._name).aliases.get(CHAMPION)
            found = client.search_model_versions(f"name = '{self._name}'")
            return None if champion is None else int(champion), {int(v.version): v for v in found}
        raise no_such_model(self._name, [model.name for model in client.search_registered_models()])

    def _earlier_champions(self) -> list[int]:
        if self.champion is None:
            return []
        tags = self._versions[self.champion].tags
        return [int(number) for number in tags.get(_EARLIER_CHAMPIONS, "").split()]

    def _move(self, version: int, earlier: list[int], reason: str) -> None:
        client = self._store.client
        move = f"move {datetime.now(UTC):%Y-%m-%d %H.%M.%S.%f}"[:-3]
        replaced = "" if self.champion is None else f" in place of version {self.champion}"
        history = " ".join(map(str, earlier))

        def tag(number: int, key: str, value: str) -> None:
            client.set_model_version_tag(self._name, str(number), key, value)

        def write() -> None:
            # The way back is stored before the alias moves, so that it is never missing.
            if history:
                tag(version, _EARLIER_CHAMPIONS, history)
            elif _EARLIER_CHAMPIONS in self._versions[version].tags:
                client.delete_model_version_tag(self._name, str(version), _EARLIER_CHAMPIONS)
            client.set_registered_model_alias(self._name, CHAMPION, str(version))
            tag(version, move, f"became champion{replaced}: {reason}")
            if self.champion is not None:
                tag(self.champion, move, f"gave way to version {version}: {reason}")

        self._store.call(write)
        self.champion, self._versions = self._store.call(self._read)
