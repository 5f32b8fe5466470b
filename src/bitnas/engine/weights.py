"""Finds the pretrained weights that a search may use: in a file, the hub's cache or the hub."""

import hashlib
import json
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from bitnas.errors import UserError
from bitnas.settings import SearchSettings
from bitnas.space import Source
from bitnas.space.pretrained import BACKBONES, Backbone
from bitnas.training import tasks
from bitnas.workers.interface import Workers

_FILE = "model.safetensors"
_OWN_LICENCE = "as given with the file"
_PATIENCE_SECONDS = 4.0
# Cut down further than this, a backbone does worse than a network trained from scratch.
_LEAST_USEFUL_LEVEL = 1


@dataclass
class Weights:
    files: dict[Backbone, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the terminal and the report
    waited: float = 0.0  # seconds spent on the network, which do not count against --time


class _Unreachable(Exception):
    pass


def find_weights(
    settings: SearchSettings, workers: Callable[[], Workers], say: Callable[[str], None]
) -> Weights:
    wanted = settings.pretrained
    if not settings.wants_pretrained:
        return Weights()
    hub = _Hub(say)
    if wanted != "auto":
        backbone, file = _named(wanted, workers, hub)
        return Weights({backbone: file}, waited=hub.waited)

    weights, most = Weights(), settings.max_params or math.inf
    small_enough = [each for each in BACKBONES if each.parameters[_LEAST_USEFUL_LEVEL] < most]
    missing = [each for each in small_enough if not hub.cached(each.source)]
    try:
        hub.fetch([each.source for each in missing])
    except _Unreachable as error:
        problem = str(error)
    weights.files = {each: path for each in small_enough if (path := hub.cached(each.source))}
    if lacking := [each.model for each in missing if each not in weights.files]:
        outcome = f"went without {', '.join(lacking)}" if weights.files else "trained from scratch"
        weights.notes.append(
            f"Pretrained weights could not be fetched ({problem}), so this search {outcome}."
        )
    weights.waited = hub.waited
    return weights


def weights_of(source: Source, given: Path | None, say: Callable[[str], None]) -> Path:
    """The file that a stored design started from. `given` is where the user says it is."""
    if source.licence == _OWN_LICENCE:
        file = given or Path(source.name)
        file = file / _FILE if file.is_dir() else file
        if (given or file.is_file()) and _identify(file)[1].revision == source.revision:
            return file
        raise UserError(
            f"This model was built on your own weights, {source.name}, with the SHA-256 "
            f"{source.revision}. Give that very file with --pretrained FILE."
        )
    hub = _Hub(say)
    try:
        hub.fetch([] if hub.cached(source) else [source])
    except _Unreachable as error:
        raise UserError(
            f"The weights of {source.name} could not be fetched ({error}). Connect to the network, "
            "or copy the Hugging Face cache of the machine that searched."
        ) from None
    file_in_cache = hub.cached(source)
    assert file_in_cache
    return file_in_cache


def _named(wanted: str, workers: Callable[[], Workers], hub: "_Hub") -> tuple[Backbone, Path]:
    if (file := Path(wanted)).exists() or file.suffix in (".safetensors", ".pth", ".pt", ".bin"):
        file = file / _FILE if file.is_dir() else file
        model, source = _identify(file)
    else:
        model = wanted.removeprefix("timm/")
        known = next((b for b in BACKBONES if model in (b.model, b.model.split(".")[0])), None)
        source = known.source if known else workers().submit(tasks.published, model).result()
        try:
            hub.fetch([] if hub.cached(source) else [source])
        except _Unreachable as error:
            raise UserError(
                f"--pretrained {wanted}: its weights could not be fetched ({error}). "
                "Connect to the network, or give a .safetensors file."
            ) from None
        file = hub.cached(source) or file
        if known:
            return known, file
        source = replace(source, revision=file.parent.name)
    return workers().submit(tasks.describe, model, source, workers().share(file)).result(), file


def _identify(file: Path) -> tuple[str, Source]:
    """A user's file is named after its timm model, or lies beside the config.json that names it."""
    if file.suffix != ".safetensors":
        raise UserError(
            f"--pretrained {file}: only .safetensors files are read, since others can run code."
        )
    model, configuration = file.stem, file.with_name("config.json")
    try:
        with file.open("rb") as content:
            revision = hashlib.file_digest(content, "sha256").hexdigest()
        if configuration.exists():
            facts = json.loads(configuration.read_bytes())
            tag = facts.get("pretrained_cfg", {}).get("tag")
            model = facts["architecture"] + (f".{tag}" if tag else "")
    except OSError as error:
        raise UserError(f"--pretrained {file}: {error.strerror}.") from None
    except (ValueError, KeyError, AttributeError):
        raise UserError(f"{configuration} names no timm architecture. Remove or mend it.") from None
    return model, Source(file.name, revision, _OWN_LICENCE)


class _Hub:
    def __init__(self, say: Callable[[str], None]) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        self._say = say
        self.waited = 0.0

    def cached(self, source: Source) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(source.name, _FILE, revision=source.revision)
        return Path(found) if isinstance(found, str) else None

    def fetch(self, sources: list[Source]) -> None:
        if not sources:
            return
        from huggingface_hub import constants, hf_hub_download

        started = time.monotonic()
        try:
            _reach(sources[0])
            names = ", ".join(f"{source.name} ({source.licence})" for source in sources)
            self._say(f"Fetching pretrained weights from {constants.ENDPOINT}, once: {names}.")
            for source in sources:
                hf_hub_download(source.name, _FILE, revision=source.revision)
        except Exception as error:  # The hub's errors and its HTTP library's share no base class.
            raise _Unreachable(
                str(error).strip().partition("\n")[0][:120] or "no answer"
            ) from error
        finally:
            self.waited += time.monotonic() - started


def _reach(source: Source) -> None:
    """Raise unless the hub answers soon. In a thread, since a name lookup has no time limit."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(source.name, _FILE, revision=source.revision)
            answer.set_result(get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    answer.result(_PATIENCE_SECONDS)
