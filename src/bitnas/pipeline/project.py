"""Makes the current folder a DVC project with the pipeline, changing no file that is there."""

import json
import logging
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.scm import SCM, SCMError

from bitnas.data.splits.records import plain_name, record_folder
from bitnas.data.versioning import LINKS_PROBLEM, dvc_root, linked_folders
from bitnas.engine.resources import default_name
from bitnas.errors import UserError
from bitnas.pipeline.params import DATA_KEYS, PARAMS_FILE, read_params
from bitnas.settings import SearchSettings
from bitnas.storage import digest, write_whole
from bitnas.tracking.store import state_folder

_PIPELINE_FILE = Path("dvc.yaml")
_FIRST_PIPELINE = "7be3c93f0248951533b2353053aa4700"  # its digest
_DEFAULT_IMAGES = Path("data")


def template(name: str) -> str:
    # With a suffix, or DVC would take the template for a pipeline of this checkout.
    return (files(__package__) / "templates" / f"{name}.in").read_text(encoding="utf-8")


def create_project(data: Path | None, *, name: str | None = None, **reading: Any) -> Iterator[str]:
    """Do what is not done yet, and yield a line about each step. `reading` are data options."""
    root = Path.cwd()
    settings = SearchSettings.parse(name=name, **reading)
    has_options = data is not None or settings != SearchSettings.parse()
    images = _from_here(data) if data else _DEFAULT_IMAGES
    table = _from_here(settings.labels) if settings.labels else images
    if links := linked_folders(images):
        raise UserError(f"{LINKS_PROBLEM.format(links[0])}.")
    entry = _entry(name or default_name(images), images, table, settings)
    _check_existing_files()
    fresh_params = not PARAMS_FILE.exists()
    if not fresh_params and has_options and entry.encode() not in PARAMS_FILE.read_bytes():
        raise UserError(f"{PARAMS_FILE} exists already. Put this under `datasets:`\n{entry}")

    is_new = dvc_root(root) is None
    try:
        yield _write_pipeline()
        params = Template(template("params.yaml")).substitute(dataset=entry.rstrip())
        yield _write_new(PARAMS_FILE, params)
        yield _write_new(Path(".dvcignore"), template("dvcignore"))
        state = state_folder()  # which hides itself from git
        logging.getLogger("dvc").setLevel(logging.ERROR)
        with _new_repo(root) if is_new else Repo() as repo:
            if is_new:
                yield "Made this folder a DVC project, with analytics off."
            if fresh_params:
                yield from (_version(repo, path) for path in dict.fromkeys([images, table]))
        for folder in sorted(state.glob("splits/[!.]*/")):
            record_folder(state, folder.name)
    except (OSError, DvcException) as error:
        raise UserError(f"{root} cannot be made a DVC project: {error}") from None
    yield f"Next: check {PARAMS_FILE}, then run `dvc repro`."


def _entry(name: str, images: Path, table: Path, settings: SearchSettings) -> str:
    def quoted(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    given = settings.model_dump(exclude_defaults=True)
    options = {key: given.get(key) for key in DATA_KEYS}
    if plain_name(name) != name:
        options["name"] = name
    return Template(template("dataset.yaml")).substitute(
        key=quoted(plain_name(name)),
        images=quoted(images.as_posix()),
        labels=quoted(table.as_posix()),
        options="\n".join(f"      {key}: {quoted(value)}" for key, value in options.items()),
    )


def _write_pipeline() -> str:
    text = _PIPELINE_FILE.read_text("utf-8", "replace") if _PIPELINE_FILE.is_file() else ""
    if digest(text) == _FIRST_PIPELINE:
        write_whole(_PIPELINE_FILE, template("dvc.yaml").encode())
        return f"Updated {_PIPELINE_FILE}, which was the one of bitnas 0.1.0."
    return _write_new(_PIPELINE_FILE, template("dvc.yaml"))


def _from_here(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise UserError(
            f"{path} holds the project itself, so every result would count as a change to the "
            "data. Put the images in a folder of their own, and name that."
        )
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 (a link in the project stays one)
    inside = absolute.is_relative_to(Path.cwd())
    return absolute.relative_to(Path.cwd()) if inside else path.resolve()


def _check_existing_files() -> None:
    foreign = "is not one that bitnas wrote. Run `bitnas init` in a subfolder, or move the file."
    if _PIPELINE_FILE.is_file() and b"bitnas stage" not in _PIPELINE_FILE.read_bytes():
        raise UserError(f"The {_PIPELINE_FILE} here {foreign}")
    if not PARAMS_FILE.exists():
        return
    params = read_params()
    if "fetch" not in params or not isinstance(params.get("datasets"), dict):
        raise UserError(f"The {PARAMS_FILE} here {foreign}")


def _write_new(file: Path, text: str) -> str:
    file.parent.mkdir(exist_ok=True)
    try:
        with file.open("x", encoding="utf-8", newline="\n") as stream:
            stream.write(text)
    except FileExistsError:
        return f"Kept your {file}."
    return f"Wrote {file}."


def _new_repo(root: Path) -> Repo:
    in_git = _git_would_track(root / Repo.DVC_DIR)
    repo = Repo.init(str(root), no_scm=not in_git, subdir=in_git)
    with repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
    # DVC has staged the file as it was before, and a commit of that would turn analytics on.
    repo.scm.add([repo.config.files["repo"]])
    return repo


def _git_would_track(path: Path) -> bool:
    try:
        git = SCM(str(path.parent), search_parent_directories=True)
    except SCMError:
        return False
    with git:
        return not git.is_ignored(str(path))


def _version(repo: Repo, path: Path) -> str:
    """Put the data in DVC's cache, from where a run's `dvc_hash` can bring it back."""
    if not path.exists():
        return f"Put your images in {path}/, a folder for each class, then run `dvc add {path}`."
    if not path.resolve().is_relative_to(repo.root_dir):
        return f"{path} is outside the project: DVC sees its changes, but keeps no versions of it."
    try:
        repo.add(str(path), relink=False)
    except DvcException as error:
        return f"DVC keeps no versions of {path}: {str(error).strip()}"
    return f"Versioned {path} with DVC."
