"""Makes the current folder a DVC project with the pipeline, changing no file that is there."""

import json
import logging
import os
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.scm import SCM, SCMError

from bitnas.data.versioning import dvc_root
from bitnas.errors import UserError
from bitnas.pipeline.params import DATASET_NAME, PARAMS_FILE, read_params
from bitnas.tracking.store import state_folder

_PIPELINE_FILE = Path("dvc.yaml")
_DEFAULT_IMAGES = Path("data")


def template(name: str) -> str:
    # With a suffix, or DVC would take the template for a pipeline of this checkout.
    return (files(__package__) / "templates" / f"{name}.in").read_text(encoding="utf-8")


def create_project(
    data: Path | None, *, name: str | None, labels: Path | None, positive: str | None
) -> Iterator[str]:
    """Do what is not done yet, and yield a line about each step."""
    root = Path.cwd()
    has_options = any((data, name, labels, positive))
    images = _from_here(data) if data else _DEFAULT_IMAGES
    table = _from_here(labels) if labels else images
    if name is not None and not DATASET_NAME.fullmatch(name):
        raise UserError(f"--name {name!r}: use up to 100 letters, digits, '_' and '-'.")
    name = name or _name_from(root.name if images == _DEFAULT_IMAGES else images.stem)
    fields = {"name": name, "images": images.as_posix(), "labels": table.as_posix()}
    entry = Template(template("dataset.yaml")).substitute(
        {key: json.dumps(text, ensure_ascii=False) for key, text in fields.items()},
        positive=json.dumps(positive, ensure_ascii=False),
    )
    _check_existing_files()
    fresh_params = not PARAMS_FILE.exists()
    if not fresh_params and has_options and entry.encode() not in PARAMS_FILE.read_bytes():
        raise UserError(f"{PARAMS_FILE} exists already. Put this under `datasets:`\n{entry}")

    is_new = dvc_root(root) is None
    try:
        yield _write_new(_PIPELINE_FILE, template("dvc.yaml"))
        params = Template(template("params.yaml")).substitute(dataset=entry.rstrip())
        yield _write_new(PARAMS_FILE, params)
        yield _write_new(Path(".dvcignore"), template("dvcignore"))
        state_folder()  # which hides itself from git
        logging.getLogger("dvc").setLevel(logging.ERROR)
        with _new_repo(root) if is_new else Repo() as repo:
            if is_new:
                yield "Made this folder a DVC project, with analytics off."
            if fresh_params:
                yield from (_version(repo, path) for path in dict.fromkeys([images, table]))
    except (OSError, DvcException) as error:
        raise UserError(f"{root} cannot be made a DVC project: {error}") from None
    yield f"Next: check {PARAMS_FILE}, then run `dvc repro`."


def _from_here(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise UserError(
            f"{path} holds the project itself, so every result would count as a change to the "
            "data. Put the images in a folder of their own, and name that."
        )
    relative = Path(os.path.relpath(path))
    return path.resolve() if relative.parts[0] == os.pardir else relative


def _name_from(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:100] or "images"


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
