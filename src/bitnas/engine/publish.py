"""With the winner fixed: build the model, test it once, register it, write the report."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from bitnas.data.dataset import Dataset
from bitnas.engine.context import Context
from bitnas.engine.finalists import Champion, size_of
from bitnas.engine.result import SearchResult
from bitnas.engine.summary import summarise
from bitnas.engine.trial import best_so_far, size_front
from bitnas.model.card import ModelCard, stamp
from bitnas.model.classifier import Classifier
from bitnas.model.metrics import evaluate
from bitnas.report.page import render_report
from bitnas.tracking.registry import Provenance, register
from bitnas.tracking.store import state_folder
from bitnas.training.export import to_onnx, to_safetensors

REPORT_FILE = "report.html"


def ship(
    context: Context, dataset: Dataset, source: Path, champion: Champion, *, publish: bool
) -> SearchResult:
    """Without `publish`, the model is only tested."""
    context.enter("Testing and registering")
    calibration = champion.calibration
    card = ModelCard(dataset.classes, dataset.preprocessing, calibration.threshold)
    graph = stamp(
        to_onnx(champion.members, context.image, calibration.scale, calibration.bias), card
    )

    # The test runs the shipped graph, so its score is the one that `predict` gives.
    test, evaluation = dataset.test, None
    probabilities = Classifier(graph).probabilities(test.images)
    if len(test.labels):
        evaluation = evaluate(test.labels, probabilities, card.threshold, test.groups)

    parameters, flops = size_of([member.design for member in champion.members], context.image)
    result = SearchResult(
        name=context.run.name,
        version=None,
        champion=False,
        run_id=context.run.run_id,
        report=None,
        classes=dataset.classes,
        trials=len(context.study.finished),
        best_so_far=best_so_far(context.study.finished),
        design=champion.winner.design,
        members=len(champion.members),
        parameters=parameters,
        flops=flops,
        threshold=card.threshold,
        validation_f1=champion.winner.metrics["f1"],
        evaluation=evaluation,
    )
    metrics = _log(context, champion, result)
    if not publish:
        return result

    development = dataset.development
    registered = register(
        context.run,
        key=f"{context.folder.state.id[:12]}-{len(context.folder.state.rounds)}",
        graph=graph,
        weights=to_safetensors(champion.members),
        provenance=Provenance(
            development.image_ids,
            [group for groups in development.group_ids for group in groups],
            test.image_ids,
            test.labels,
            probabilities,
            test.groups,
        ),
        description=_description(result),
        metrics=metrics,
    )
    report = state_folder() / "reports" / result.name / f"version-{registered.version}.html"
    result = replace(
        result, version=registered.version, champion=registered.champion, report=report
    )

    def page(private: bool) -> str:
        summary = summarise(
            context, dataset, source, champion, result, probabilities, private=private
        )
        return render_report(summary)

    report.parent.mkdir(parents=True, exist_ok=True)
    whole = page(private=False)
    report.write_text(whole, encoding="utf-8")
    private = context.run.store.remote and not context.settings.share_images
    with TemporaryDirectory() as scratch:
        Path(scratch, REPORT_FILE).write_text(page(True) if private else whole, encoding="utf-8")
        context.run.log_file(Path(scratch, REPORT_FILE))
    return result


def _log(context: Context, champion: Champion, result: SearchResult) -> dict[str, float]:
    """Put the outcome on the search's run, and return the metrics that describe the model."""
    metrics = result.test | {
        "validation_f1": result.validation_f1,
        "threshold": result.threshold,
        "members": result.members,
        "parameters": result.parameters,
        "flops": result.flops,
    }
    trials = context.study.finished
    context.run.log_summary(
        metrics=metrics | {"trials": result.trials},
        curves={"best_f1": result.best_so_far},
        tags={
            "winner": f"trial {champion.winner.number}",
            "size_front": ", ".join(
                f"trial {each.number}: F1 {each.metrics['f1']:.3f} with "
                f"{each.metrics['parameters']:.0f} parameters"
                for each in size_front(trials)
            ),
        },
    )
    return metrics


def _description(result: SearchResult) -> str:
    negative, positive = result.classes
    tested = f"Test F1 {result.evaluation.metrics['f1']}." if result.evaluation else "Not tested."
    return (
        f"Tells {positive} from {negative}. {tested} {result.parameters:,} parameters; "
        f"the best of {result.trials} trials."
    )
