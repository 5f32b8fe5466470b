import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bitnas.cli.options import Data, Json, Model, with_data_options


@with_data_options
def evaluate(
    model: Model,
    data: Data,
    predictions: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write a row for each image that is scored.")
    ] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a model on labelled images that it did not train on, with 95% intervals."""
    from bitnas.coordinator import evaluation

    scored = evaluation.evaluate(model, data, predictions=predictions, **reading)
    print(*scored.scope, sep="\n", file=sys.stderr)
    print(json.dumps(scored.as_json()) if as_json else scored)
