import json
import sys

from bitnas.cli.options import Data, GroupPattern, Json, Labels, Model, Positive


def evaluate(
    model: Model,
    data: Data,
    labels: Labels = None,
    positive: Positive = None,
    group_pattern: GroupPattern = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled images that it did not train on, with 95% intervals."""
    from bitnas.coordinator.evaluation import evaluate_model
    from bitnas.settings import DataSettings

    settings = DataSettings.parse(labels=labels, positive=positive, group_pattern=group_pattern)
    scored = evaluate_model(model, data, settings)
    print(*scored.scope, sep="\n", file=sys.stderr)
    print(json.dumps(scored.as_json()) if as_json else "\n".join(scored.evaluation.lines()))
