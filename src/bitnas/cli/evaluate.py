import json
import sys
from typing import Annotated

from typer import Option

from bitnas.cli.options import Data, GroupPattern, Json, Labels, Model

PositiveInData = Annotated[
    str | None,
    Option(metavar="CLASS", help="The data's name for the class that the model detects."),
]


def evaluate(
    model: Model,
    data: Data,
    labels: Labels = None,
    positive: PositiveInData = None,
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
