"""What each stage of dvc.yaml does. A stage returns the lines to print.

Each imports what it needs when it runs, because DVC starts a new process for every one.
"""

import shutil
import time
from pathlib import Path

from bitnas.engine.progress import Observer
from bitnas.errors import BitnasError, UserError
from bitnas.pipeline.params import PARAMS_FILE, dataset_params, fetch_params
from bitnas.pipeline.results import SearchRecord, results_folder, write_json
from bitnas.tracking.store import state_folder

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
    from bitnas.engine.presets import with_defaults

    params = dataset_params(name)
    dataset = prepare(
        params.images, with_defaults(params.settings), state=state_folder(), name=name
    )
    summary: dict[str, object] = {"digest": dataset.digest}
    for title, part in (("development", dataset.development), ("test", dataset.test)):
        summary[title] = {"images": len(part.labels), "positives": int(part.labels.sum())}
    write_json(results_folder(name) / "data.json", summary)
    return dataset.audit.lines(with_names=True)


def search(name: str, observer: Observer) -> list[str]:
    started = time.monotonic() - time.process_time()
    from bitnas.coordinator.search import run_search
    from bitnas.tracking.loading import load_with_provenance

    params = dataset_params(name)
    result = run_search(params.images, params.settings, observer, started)
    model = load_with_provenance(f"{name}/{result.version}")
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
    ).save(name)
    return [f"Registered {model.title}. Its report is {folder / 'report.html'}."]


def evaluate(name: str) -> list[str]:
    from bitnas.pipeline.scores import write_scores

    dataset_params(name)
    return write_scores(SearchRecord.load(name), results_folder(name))


def promote(name: str) -> list[str]:
    from bitnas.coordinator.promotion import promote

    dataset_params(name)
    version = SearchRecord.load(name).version
    if not _is_registered(results_folder(name) / _MODEL_FILE, f"{name}/{version}"):
        raise UserError(
            f"The model in {results_folder(name)} is not {name}/{version} of this registry. Set "
            "MLFLOW_TRACKING_URI to the server that has it, or search again here with "
            f"`dvc repro --force promote@{name}`."
        )
    return [str(promote(name, version=version))]


def _is_registered(exported: Path, model: str) -> bool:
    """Results pulled from elsewhere name a version that may be another model here, or none."""
    from bitnas.tracking.loading import load

    try:
        return load(model).graph == load(exported).graph
    except UserError:
        return False
