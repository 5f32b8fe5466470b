import json
from typing import Annotated

from typer import Option

from bitnas.cli.options import Json, Model


def threshold(
    model: Model,
    min_recall: Annotated[float, Option(metavar="R", help="The share of positives to find.")],
    as_json: Json = False,
) -> None:
    """Register the same networks as a new version, with the threshold for a recall."""
    from bitnas.coordinator.threshold import set_threshold

    new = set_threshold(model, min_recall)
    print(json.dumps(new.as_json()) if as_json else new)
    if not (as_json or new.champion):
        # A threshold that leaves the best F1 is bound to lose on F1.
        gain = "recall" if new.target.threshold <= new.previous_threshold else "specificity"
        print(f"\nTo make it the champion: bitnas promote {new.model} --metric {gain}")
