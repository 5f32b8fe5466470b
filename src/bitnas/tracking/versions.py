"""The versions of a registered model, and the moves of its `champion` alias."""

from datetime import UTC, datetime
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from bitnas.errors import UserError
from bitnas.model.card import GRAPH_FILE
from bitnas.tracking.loading import CHAMPION, choose_version, load, no_such_model
from bitnas.tracking.provenance import PROVENANCE_FILE
from bitnas.tracking.store import Store, ignoring

METRICS_TAG = "bitnas.metrics"
_EARLIER_CHAMPIONS = "bitnas.earlier_champions"
_INHERITED_RECALL = "inherited_min_recall"


class Versions:
    """Each move of `champion` is written on the versions it concerns."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self.aliases, self._versions = store.call(self._read)

    @property
    def champion(self) -> int | None:
        return self.aliases.get(CHAMPION)

    @property
    def numbers(self) -> list[int]:
        return sorted(self._versions)

    def of_run(self, run_id: str) -> list[int]:
        return [number for number, each in self._versions.items() if each.run_id == run_id]

    def __getitem__(self, number: int) -> ModelVersion:
        return self._versions[number]

    def has_files(self, number: int) -> bool:
        store = self._store
        uri = store.call(
            lambda: store.client.get_model_version_download_uri(self._name, str(number))
        )

        def names() -> set[str]:
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                return {Path(file.path).name for file in store.artifacts(uri).list_artifacts()}
            return set()

        with store.reaching(uri):
            return store.call(names) >= {GRAPH_FILE, PROVENANCE_FILE}

    def choose(self, version: int | None) -> int:
        """`version` if it exists; for None, the newest."""
        return choose_version(self._name, "latest" if version is None else version, self.numbers)

    def promote(self, version: int, reason: str) -> None:
        earlier = [] if self.champion is None else [*self._earlier_champions(), self.champion]
        self._move(version, earlier, reason)

    def searched_recall(self, version: int) -> float | None:
        """The `--min-recall` of a version's search, which the first release kept only there."""
        client, run_id = self._store.client, self._versions[version].run_id

        def ask() -> str | None:
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                return str(client.get_run(str(run_id)).data.params.get("min_recall"))
            return None

        found = self._store.call(ask) if run_id else None
        return float(found) if found and found != "None" else None

    def inherited_recall(self, version: int) -> float | None:
        return float(self._versions[version].tags.get(_INHERITED_RECALL, 0)) or None

    def inherit_recall(self, version: int, recall: float) -> None:
        """Have the version require of its successor what was required of it."""
        tag = self._store.client.set_model_version_tag
        self._store.call(lambda: tag(self._name, str(version), _INHERITED_RECALL, str(recall)))

    def roll_back(self) -> int:
        """Undo the latest promotion not yet undone, and return the champion that comes back."""
        earlier = self._earlier_champions()
        while earlier:
            version = earlier.pop()
            if version in self._versions and version != self.champion:
                load(f"{self._name}/{version}")  # The champion must always be a model that runs.
                self._move(version, earlier, "rolled back")
                return version
        raise UserError(f"{self._name} has no earlier champion to go back to.")

    def _read(self) -> tuple[dict[str, int], dict[int, ModelVersion]]:
        client = self._store.client
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            aliases = client.get_registered_model(self._name).aliases
            found = client.search_model_versions(f"name = '{self._name}'")
            return {a: int(v) for a, v in aliases.items()}, {int(v.version): v for v in found}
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
        self.aliases, self._versions = self._store.call(self._read)
