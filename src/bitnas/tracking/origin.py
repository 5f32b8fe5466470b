"""What made a version: its data, its command and its commit, as tags that outlive its run."""

import json
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bitnas.data.splits.records import SHARED_FOLDER, seal, unseal
from bitnas.data.versioning import dvc_root
from bitnas.tracking.store import Store, state_location

_SEALED_COMMAND = "bitnas.sealed_command"
_TAGS = ("dvc_hash", "labels_dvc_hash", "data_digest", "git_commit", "git_dirty", "command")
# A search writes these itself, so they say nothing about its inputs.
_OUTPUTS = ("dvc.lock", "results", "published", "dvc_plots", SHARED_FOLDER.parts[0])


@dataclass
class DataRecord:
    name: str
    digest: str
    dvc_hash: str
    labels_dvc_hash: str | None
    arguments: Sequence[str] = ()  # of `bitnas search`
    public_arguments: Sequence[str] = ()  # with placeholders for what tells of file names

    def tags(self) -> dict[str, str]:
        tags = {"dvc_hash": self.dvc_hash, "data_digest": self.digest}
        return tags | ({"labels_dvc_hash": self.labels_dvc_hash} if self.labels_dvc_hash else {})


@dataclass
class Origin:
    store: Store
    name: str
    run_id: str
    tags: Mapping[str, str]

    @classmethod
    def of_version(cls, store: Store, name: str, number: int) -> Self:
        version = store.call(lambda: store.client.get_model_version(name, str(number)))
        tags = {key: version.tags[key] for key in (*_TAGS, _SEALED_COMMAND) if key in version.tags}
        return cls(store, name, str(version.run_id), tags)


def origin_tags(store: Store, name: str, data: DataRecord) -> dict[str, str]:
    tags = data.tags()
    if commit := _git("rev-parse", "--verify", "HEAD"):
        tags |= {"git_commit": commit, "git_dirty": json.dumps(_differs_from_commit(data))}
    if data.arguments:
        tags["command"] = whole = _command(data.arguments)
        if store.remote:
            tags["command"] = _command(data.public_arguments)
            tags[_SEALED_COMMAND] = seal(whole, state_location(), name)
    return tags


def command_of(tags: Mapping[str, str]) -> str | None:
    """The whole command where this project has the key, else the one with placeholders."""
    sealed = tags.get(_SEALED_COMMAND)
    return (sealed and unseal(sealed, state_location())) or tags.get("command")


def commit_with(text: str) -> str | None:
    """The first commit in which DVC's files hold `text`."""
    found = _git("log", "--all", "--reverse", "--format=%H", f"-S{text}", "--", "*.dvc", "dvc.lock")
    return found.partition("\n")[0] or None


def stage_in_git(path: Path) -> None:
    """Does nothing without git, or where git is told to ignore the path."""
    _git("add", "--", str(path))


def _differs_from_commit(data: DataRecord) -> bool:
    if _git("status", "--porcelain", "--", ".", *(f":(exclude){path}" for path in _OUTPUTS)):
        return True
    # Data that changed since `dvc add` leaves git clean.
    in_dvc = dvc_root(Path.cwd()) is not None
    return in_dvc and not _git("grep", "-lF", data.dvc_hash, "HEAD", "--", "*.dvc", "dvc.lock")


def _command(arguments: Sequence[str]) -> str:
    return shlex.join(["bitnas", "search", *arguments]).encode(errors="replace").decode()


def _git(*arguments: str) -> str:
    with suppress(OSError, subprocess.CalledProcessError):  # No git, or no commit here.
        command = ["git", "--no-optional-locks", *arguments]
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        return output.decode(errors="replace").strip()
    return ""
