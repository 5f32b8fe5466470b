"""From what a user calls a model to its files.

Importing MLflow takes longer than all the rest of `bitnas predict`, so a local registry is read
with SQLite alone.
"""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bitnas.errors import BitnasError, UserError
from bitnas.model.card import GRAPH_FILE
from bitnas.model.classifier import Classifier
from bitnas.tracking import database, internals
from bitnas.tracking.provenance import PROVENANCE_FILE, Provenance
from bitnas.tracking.store import Store, ignoring, local_database, state_location

CHAMPION = "champion"
# Someone is waiting for the answer, and no work is lost by giving up.
INTERACTIVE_PATIENCE_SECONDS = 10.0

_REGISTERED = re.compile(
    r"(?:models:/)?(?P<name>[^/@:]+)(?:/v?(?P<number>\d+)|[/@](?P<alias>[\w-]+))?"
)
_LOGGED_MODEL = re.compile(r"models:/m-[0-9a-f]{32}")
_IN_RUN = re.compile(r"runs:/(?P<run>\w+)/(?P<name>[\w-]+)/?")


@dataclass
class StoredModel:
    title: str  # NAME/3 where the registry was asked, else what the user gave
    classifier: Classifier
    provenance: Provenance | None  # An exported file has none.


def load(model: str | Path) -> Classifier:
    """Load NAME (its champion), NAME/3, NAME@alias, an MLflow model URI or an exported file."""
    with _located(str(model)) as (title, graph):
        return _classifier(title, graph)


def load_to_run(model: str) -> Classifier:
    """As `load`, but sooner, for a caller that only predicts: no copy of the file is kept."""
    with _located(model) as (title, graph):
        return _classifier(title, graph, keep=False)


def title_of(model: str) -> str:
    """What `model` stands for at this moment: NAME/3 for a registered model, else itself."""
    return _resolve(model)[0]


def load_with_provenance(model: str) -> StoredModel:
    with _located(model) as (title, graph):
        record, provenance = graph.with_name(PROVENANCE_FILE), None
        # Were a lost record taken for an exported file's, training images would be scored.
        if graph.name == GRAPH_FILE and (record.is_file() or graph.with_name("MLmodel").is_file()):
            provenance = Provenance.parse(record.read_bytes() if record.is_file() else b"", title)
            provenance = provenance.unsealed(state_location())
        return StoredModel(title, _classifier(title, graph), provenance)


def version_file(model: str, name: str) -> bytes | None:
    """One of the files beside a version's graph, if it has that one."""
    title, location = _resolve(model)
    with TemporaryDirectory() as scratch, suppress(FileNotFoundError, UserError):
        if isinstance(location, str):
            location = _download(title, location, scratch, name)
        return location.with_name(name).read_bytes() if location.name == GRAPH_FILE else None
    return None


def existing_store(name: str) -> Store:
    """The store that should hold the model `name`. Looking for a model never creates one."""
    if (file := local_database()) is not None:
        _require(file, name)
    return Store.open(INTERACTIVE_PATIENCE_SECONDS)


def no_such_model(name: str, known: Iterable[str]) -> UserError:
    names = ", ".join(sorted(known))
    advice = f"The registered models are: {names}." if names else "Run `bitnas search` to make one."
    return UserError(f"There is no model called {name!r}. {advice}")


def choose_version(
    name: str, which: int | str, known: Iterable[int], aliases: Mapping[str, int] | None = None
) -> int:
    """The version that a number or an alias stands for."""
    numbers = sorted(known)
    if not numbers:
        raise UserError(f"{name} has no versions. Run `bitnas search` to make one.")
    if isinstance(which, int):
        if which not in numbers:
            listed = ", ".join(map(str, numbers))
            raise UserError(f"{name} has no version {which}. Its versions are: {listed}.")
        return which
    if which == "latest":
        return numbers[-1]
    if aliases and which in aliases:
        return aliases[which]
    fix = f", or run `bitnas promote {name}`" if which == CHAMPION else ""
    missing = which if which == CHAMPION else f"alias {which!r}"
    raise UserError(f"{name} has no {missing}. Name a version, as in {name}/{numbers[-1]}{fix}.")


def _classifier(title: str, graph: Path, *, keep: bool = True) -> Classifier:
    found = None if Path(title, "MLmodel").is_file() else _REGISTERED.fullmatch(title)
    identity = (found["name"], int(found["number"])) if found and found["number"] else (None, None)
    try:
        return Classifier(graph.read_bytes() if keep else graph, *identity)
    except UserError as error:
        where = title if title.endswith(graph.name) else f"{title}'s {graph.name}"
        raise UserError(f"{where}: {error}") from None


@contextmanager
def _located(model: str) -> Iterator[tuple[str, Path]]:
    """The model's title and its graph file, which may be a download that lasts for this block."""
    title, location = _resolve(model)
    with ExitStack() as stack:
        if isinstance(location, str):
            location = _download(title, location, stack.enter_context(TemporaryDirectory()))
        if not location.is_file():
            problem = f"{title} is not a bitnas model, or its files are gone: no {location}."
            fix = f" Its search rebuilds it: `bitnas versions {title}` prints the command."
            raise UserError(problem + (fix if _REGISTERED.fullmatch(title) else ""))
        yield title, location


def _resolve(model: str) -> tuple[str, Path | str]:
    """The title, and the graph file or else the URI of the folder that holds it."""
    path = Path(model).expanduser()
    if (path / "MLmodel").is_file():
        return model, path / GRAPH_FILE
    if path.suffix.lower() == ".onnx" and ":/" not in model[2:]:
        if not path.is_file():
            raise UserError(f"There is no file {model}.")
        return model, path
    reference = None if _LOGGED_MODEL.fullmatch(model) else _REGISTERED.fullmatch(model)
    if reference is not None:
        file = local_database()
        name = reference["name"]
        which = int(reference["number"]) if reference["number"] else reference["alias"] or CHAMPION
        number, uri = _ask_server(name, which) if file is None else _ask_file(file, name, which)
        return f"{name}/{number}", _graph_or_uri(uri)
    if ":/" not in model:
        raise UserError(
            f"{model!r} is not a model. Give NAME, NAME/3, an MLflow model URI or an .onnx file."
        )
    return model, _graph_or_uri(model)


def _graph_or_uri(uri: str) -> Path | str:
    if not uri.startswith("file:"):
        return uri
    return database.path_of_file_uri(uri) / GRAPH_FILE


def _ask_file(file: Path, name: str, which: int | str) -> tuple[int, str]:
    _require(file, name)
    try:
        with internals.connect(file) as connection:
            if name not in (names := internals.model_names(connection)):
                raise no_such_model(name, names)
            uris = internals.model_locations(connection, name)
            number = choose_version(name, which, uris, internals.model_aliases(connection, name))
            return number, database.current_location(connection, file.parent, uris[number])
    except sqlite3.Error as error:
        raise BitnasError(f"{file} cannot be read as an MLflow store: {error}.") from error


def _ask_server(name: str, which: int | str) -> tuple[int, str]:
    store = existing_store(name)
    client = store.client

    def ask() -> tuple[int, str]:
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            aliases = {k: int(v) for k, v in client.get_registered_model(name).aliases.items()}
            versions = client.search_model_versions(f"name = '{name}'")
            number = choose_version(
                name, which, (int(found.version) for found in versions), aliases
            )
            return number, client.get_model_version_download_uri(name, str(number))
        raise no_such_model(name, [model.name for model in client.search_registered_models()])

    return store.call(ask)


def _download(title: str, uri: str, scratch: str, only: str = "") -> Path:
    store = existing_store(title)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

    def download() -> Path:
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            files = store.artifacts(_of_logged_model(store, uri) or uri)
            if not only:
                return Path(files.download_artifacts("", scratch), GRAPH_FILE)
            if any(Path(each.path).name == only for each in files.list_artifacts("")):
                return Path(files.download_artifacts(only, scratch)).with_name(GRAPH_FILE)
        raise UserError(f"MLflow at {store.address} has nothing at {uri}.")

    with store.reaching(uri):
        return store.call(download)


def _of_logged_model(store: Store, uri: str) -> str | None:
    """Where the logged model of that URI lies. MLflow would look in its default store."""
    client = store.client
    if _LOGGED_MODEL.fullmatch(uri):
        return client.get_logged_model(uri.removeprefix("models:/")).artifact_location
    if place := _IN_RUN.fullmatch(uri):
        experiment = client.get_run(place["run"]).info.experiment_id
        query = f"name = '{place['name']}' AND source_run_id = '{place['run']}'"
        for newest in client.search_logged_models([experiment], query):
            return newest.artifact_location
    return None


def _require(file: Path, name: str) -> None:
    if not file.is_file():
        raise UserError(
            f"There is no model called {name!r}: {file} does not exist. Run this in the folder "
            "where you ran `bitnas search`, or set MLFLOW_TRACKING_URI."
        )
