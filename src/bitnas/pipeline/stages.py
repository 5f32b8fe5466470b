"""What each stage of dvc.yaml does. A stage returns the lines to print.

Each imports what it needs when it runs, because DVC starts a new process for every one.
"""

import re
import shutil
import time
from pathlib import Path

from bitnas.data.splits.records import SHARED_FOLDER, ensure_key
from bitnas.engine.progress import Observer
from bitnas.errors import BitnasError, UserError
from bitnas.pipeline.experiments import in_experiment
from bitnas.pipeline.params import PARAMS_FILE, dataset_params, fetch_params
from bitnas.pipeline.results import SearchRecord, results_folder, write_json
from bitnas.storage import write_whole
from bitnas.tracking.store import state_folder

_PIPELINE_FILE = Path("dvc.yaml")
_MODEL_FILE = "model.onnx"


def fetch(name: str) -> list[str]:
    from bitnas.data.catalogue.download import SourceError
    from bitnas.data.catalogue.fetch import fetch_dataset

    source, sha256 = fetch_params(name)
    folder = Path("published", name)
    downloads = state_folder() / "downloads"
    try:
        fetch_dataset(name, folder, downloads=downloads, source=source, sha256=sha256)
    except SourceError as error:
        raise BitnasError(
            f"{error}\nTry again, or get the archive another way and give its path in "
            f"{PARAMS_FILE}:\n  fetch:\n    {name}:\n      source: path/to/archive.zip"
        ) from None
    return [f"Wrote {folder}."]


def prepare(name: str) -> list[str]:
    from bitnas.data.prepare import prepare
    from bitnas.data.versioning import LINKS_PROBLEM, linked_folders
    from bitnas.engine.presets import with_defaults
    from bitnas.model.task import Task
    from bitnas.tracking.origin import stage_in_git

    params = dataset_params(name)
    _require_split_record(name)
    state = state_folder()
    settings = with_defaults(params.settings)
    dataset = prepare(
        params.images, settings, state=state, name=params.name, large=settings.wants_pretrained
    )
    ensure_key(state, params.name)
    stage_in_git(SHARED_FOLDER / name)  # DVC's advice on what to commit leaves it out.
    summary: dict[str, object] = {"digest": dataset.digest}
    for title, part in (("development", dataset.development), ("test", dataset.test)):
        counts = {"images": len(part.labels), "classes": len(set(part.labels.tolist()))}
        if Task(dataset.classes).binary:
            counts = {"images": len(part.labels), "positives": int(part.labels.sum())}
        summary[title] = counts
    write_json(results_folder(name) / "data.json", summary)
    links = [f"{LINKS_PROBLEM.format(link)}." for link in linked_folders(params.images)[:1]]
    return dataset.audit.lines(with_names=True) + links


def _require_split_record(name: str) -> None:
    """Without it, images that earlier versions were tested on would be trained on."""
    folder, lock = SHARED_FOLDER / name, Path("dvc.lock")
    locked = lock.read_text(encoding="utf-8") if lock.is_file() else ""
    if not folder.is_dir() and re.search(rf"path:\s+{re.escape(folder.as_posix())}$", locked, re.M):
        raise UserError(
            f"{lock} lists {folder}, the record of the test split, and it is not here. Restore it, "
            "or have it committed where it was made. To draw a new split, create it as an empty "
            "folder."
        )


def search(name: str, observer: Observer) -> list[str]:
    started = time.monotonic() - time.process_time()
    from bitnas.coordinator.search import run_search
    from bitnas.tracking.listing import list_versions
    from bitnas.tracking.loading import load_with_provenance

    params = dataset_params(name)
    result = run_search(params.images, params.settings, observer, started)
    model = load_with_provenance(f"{params.name}/{result.version}")
    assert result.version and result.report and model.provenance
    folder = results_folder(name)
    model.classifier.export(folder / _MODEL_FILE)
    shutil.copyfile(result.report, folder / "report.html")
    SearchRecord(
        version=result.version,
        run_id=result.run_id,
        trials=result.trials,
        parameters=result.parameters,
        best_so_far=result.best_so_far,
        classes=result.classes,
        threshold=result.threshold,
        test_labels=model.provenance.test_labels.tolist(),
        test_probabilities=model.provenance.test_probabilities.tolist(),
        test_groups=model.provenance.test_groups.tolist(),
        data_digest=list_versions(params.name, result.version)[0].data_digest,
    ).save(name)
    return [f"Registered {model.title}. Its report is {folder / 'report.html'}."]


def evaluate(name: str) -> list[str]:
    from bitnas.pipeline.scores import write_scores

    dataset_params(name)
    return write_scores(SearchRecord.load(name), results_folder(name))


def promote(name: str) -> list[str]:
    from bitnas.coordinator.promotion import promote
    from bitnas.tracking.loading import load

    model, folder = dataset_params(name).name, results_folder(name)
    version = SearchRecord.load(name).version
    if not _is_registered(folder / _MODEL_FILE, f"{model}/{version}"):
        raise UserError(
            f"The model in {folder} is not {model}/{version} of this registry. Set "
            "MLFLOW_TRACKING_URI to the server that has it, or search again here with "
            f"`dvc repro --force promote@{name}`."
        )
    verdict = promote(model, version=version, dry_run=in_experiment())
    lines = [str(verdict)]
    if verdict.champion != version and not verdict.refused:
        lines.append(
            "An experiment promotes nothing. To go by this one, `dvc exp apply` it and run "
            f"`dvc repro --force --single-item promote@{name}`."
        )
    if b"/champion" not in _PIPELINE_FILE.read_bytes():  # DVC would not keep the file out of git.
        return [*lines, f"To get the champion's file too, update {_PIPELINE_FILE}: `bitnas init`."]

    champion = folder / "champion" / _MODEL_FILE
    shutil.rmtree(champion.parent, ignore_errors=True)
    champion.parent.mkdir()
    standing = "the champion" if verdict.champion == version else "not the champion"
    lines.append(f"{(folder / _MODEL_FILE).as_posix()} is {model}/{version}, {standing}.")
    if verdict.champion is not None:
        load(f"{model}/{verdict.champion}").export(champion)
        lines.append(f"{champion.as_posix()} is {model}/{verdict.champion}, the one to use.")
    write_whole(folder / "verdict.txt", "\n".join([*lines, ""]).encode())
    return lines


def _is_registered(exported: Path, model: str) -> bool:
    """Results pulled from elsewhere name a version that may be another model here, or none."""
    from bitnas.tracking.loading import load

    try:
        return load(model).graph == load(exported).graph
    except UserError:
        return False
