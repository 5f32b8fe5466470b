"""Gathers what the report of a search shows."""

import shlex
from dataclasses import asdict
from importlib.metadata import version as installed_version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.dataset import Dataset, Part
from bitnas.engine.context import Context
from bitnas.engine.finalists import Champion
from bitnas.engine.result import SearchResult
from bitnas.report.summary import DrawnLayer, Mistake, SearchSummary, TrialPoint
from bitnas.space import Design, Shape, lay_out
from bitnas.training import tasks
from bitnas.training.jobs import Rows, TrainingFailed

MISTAKES_SHOWN = 8
_EXPLAINING_SECONDS = 20
_LIBRARIES = ("bitnas", "torch", "lightning", "optuna", "mlflow", "numpy", "pillow")


def summarise(
    context: Context,
    dataset: Dataset,
    source: Path,
    champion: Champion,
    result: SearchResult,
    test_probabilities: NDArray[np.float32],
    *,
    private: bool,
) -> SearchSummary:
    """With `private`, the summary holds no image and no file name."""
    if result.evaluation:
        part, rows = dataset.test, np.arange(len(test_probabilities))
        probabilities = test_probabilities
    else:
        part, (rows, first) = dataset.development, np.unique(champion.rows, return_index=True)
        probabilities = champion.calibration.probabilities(champion.logits[first]).astype(
            np.float32
        )
    return SearchSummary(
        name=result.name,
        version=result.version or 0,
        classes=result.classes,
        threshold=result.threshold,
        evaluation=result.evaluation,
        labels=part.labels[rows],
        probabilities=probabilities,
        trials=[
            TrialPoint(
                trial.number,
                trial.metrics.get("f1", 0.0),
                int(trial.metrics["parameters"]),
                int(trial.metrics["flops"]),
                trial.outcome,
                trial.bits,
            )
            for trial in sorted(context.study.finished, key=lambda trial: trial.number)
        ],
        winner=champion.winner.number,
        layers=_layers(result.design, context.image),
        design=asdict(result.design),
        members=result.members,
        parameters=result.parameters,
        flops=result.flops,
        bit_probabilities=context.study.bit_probabilities(),
        mistakes=[] if private else _mistakes(context, champion, part, rows, probabilities),
        audit=dataset.audit.lines(with_names=not private),
        recipe=_recipe(context, source, private),
    )


def _layers(design: Design, image: Shape) -> list[DrawnLayer]:
    layout = lay_out(design, image)
    layers = [DrawnLayer("input", f"{design.normalisation} normalisation", layout.input)]
    for layer in layout.layers:
        window = f"{layer.kernel}x{layer.kernel}"
        stride = f", stride {layer.stride}"
        label = {
            "convolution": f"{window}, {layer.shape.channels}"
            + stride * (layer.stride > 1)
            + ", residual" * layer.residual,
            "pool": f"max {window}{stride}",
            "head": "average and max" if design.head == "both" else design.head,
            "dense": str(layer.shape.channels),
        }.get(layer.kind, "")
        flat = layer.kind == "head" or len(layers[-1].shape) == 1
        layers.append(DrawnLayer(layer.kind, label, layer.shape[:1] if flat else layer.shape))
    return layers


def _mistakes(
    context: Context, champion: Champion, part: Part, rows: Rows, probabilities: NDArray[np.float32]
) -> list[Mistake]:
    labels = part.labels[rows]
    called = probabilities.astype(float) >= champion.calibration.threshold
    wrong = np.flatnonzero(called != labels)
    worst = wrong[np.argsort(-np.abs(probabilities - labels)[wrong])][:MISTAKES_SHOWN]
    if not len(worst):
        return []
    images = np.array(part.images[rows[worst]])
    explaining = context.workers.submit(tasks.explain, champion.members[0], images, called[worst])
    try:
        maps = explaining.result(_EXPLAINING_SECONDS)
    except (TrainingFailed, TimeoutError) as error:
        cause = str(error) or f"drawing them took over {_EXPLAINING_SECONDS} s"
        context.observer.say(f"The report has no pictures of the mistakes: {cause}")
        return []
    return [
        Mistake(part.names[rows[k]], image, attention, int(labels[k]), float(probabilities[k]))
        for k, image, attention in zip(worst, images, maps, strict=True)
    ]


def _recipe(context: Context, source: Path, private: bool) -> dict[str, str]:
    hidden = {"share_images", "workers", "device", "scheduler"}
    options = context.settings.model_dump(exclude_defaults=True, exclude=hidden)
    if private:
        options |= {name: name.upper() for name in ("labels", "group_pattern") if name in options}
    words = ["bitnas", "search", "DATA" if private else str(source)]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", f"{value:g}s" if name == "time" else str(value)]
    return {
        "Command": shlex.join(words),
        "Seed": str(context.settings.seed),
        "Dataset digest": context.run.data.digest,
        "DVC hash": context.run.data.dvc_hash,
        "Git commit": context.run.git_commit or "none",
        "MLflow run": context.run.run_id,
        "Versions": ", ".join(f"{name} {installed_version(name)}" for name in _LIBRARIES),
    }
