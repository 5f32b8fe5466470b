"""Writes a classifier as an MLflow model that loads without bitnas, torch or pickle."""

import hashlib
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from bitnas.model.card import GRAPH_FILE, WEIGHTS_FILE

_PACKAGE = Path(__file__).parents[1]
_LOADER = "tracking.pyfunc_loader"
_OWN_IMPORT = re.compile(r"(?<=from )bitnas(?=\.([\w.]+) import )")
_REQUIREMENTS = ("mlflow", "numpy", "onnxruntime", "pandas")
_DECODERS = ("pillow", "pydicom", "imagecodecs", "tifffile")
_SIGNATURE = ModelSignature(
    inputs=Schema([ColSpec("binary", "image")]),
    outputs=Schema(
        [
            ColSpec("string", "label"),
            ColSpec("double", "probability"),
            ColSpec("boolean", "unfamiliar", required=False),
        ]
    ),
    params=ParamSchema([ParamSpec("probabilities", "boolean", False)]),
)


def save_mlflow_model(folder: Path, graph: bytes, weights: bytes) -> None:
    """Write the model to a new or empty folder."""
    needed = [*_REQUIREMENTS, *_DECODERS, *(["pillow-heif"] if find_spec("pillow_heif") else [])]
    with TemporaryDirectory() as scratch:
        package = _copy_code(Path(scratch))
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=f"{package.name}.{_LOADER}",
            code_paths=[str(package)],
            # Passed as `signature=`, it draws a warning that asks for an example image.
            mlflow_model=Model(signature=_SIGNATURE),
            pip_requirements=[f"{name}=={version(name)}" for name in needed],
            uv_project_path=scratch,  # or MLflow copies in the working folder's own uv.lock
        )
    (folder / GRAPH_FILE).write_bytes(graph)
    (folder / WEIGHTS_FILE).write_bytes(weights)


def _copy_code(parent: Path) -> Path:
    """Copy the loader and what it imports into a package named after its content.

    MLflow puts a model's code first on `sys.path`. Under the name bitnas, the copy would shadow
    an installed bitnas, and the copy in every other model.
    """
    sources = _sources_needed_by(_LOADER)
    digest = hashlib.sha256("".join(sources.values()).encode()).hexdigest()
    package = parent / f"bitnas_model_{digest[:12]}"
    for module, source in sources.items():
        file = _file_of(module, package)
        file.parent.mkdir(parents=True, exist_ok=True)
        (file.parent / "__init__.py").touch()
        file.write_text(_OWN_IMPORT.sub(package.name, source), encoding="utf-8")
    return package


def _sources_needed_by(module: str) -> dict[str, str]:
    sources: dict[str, str] = {}
    wanted = [module]
    while wanted:
        if (module := wanted.pop()) not in sources:
            sources[module] = _file_of(module, _PACKAGE).read_text(encoding="utf-8")
            wanted += _OWN_IMPORT.findall(sources[module])
    return sources


def _file_of(module: str, package: Path) -> Path:
    return package.joinpath(*module.split(".")).with_suffix(".py")
