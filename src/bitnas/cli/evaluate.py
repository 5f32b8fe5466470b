import json
import sys
from typing import Any

from bitnas.cli.options import Data, Json, Model, with_data_options


@with_data_options
def evaluate(
    model: Model,
    data: Data,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a model on labelled images that it did not train on, with 95% intervals."""
    from bitnas.coordinator.evaluation import evaluate_model
    from bitnas.settings import DataSettings

    settings = DataSettings.parse(**reading)
    scored = evaluate_model(model, data, settings)
    print(*scored.scope, sep="\n", file=sys.stderr)
    print(json.dumps(scored.as_json()) if as_json else "\n".join(scored.evaluation.lines()))
