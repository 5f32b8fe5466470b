import io
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from bitnas.cli.options import Model


def predict(
    model: Model,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Image files, folders or zips.", readable=False),
    ],
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class's probability.")
    ] = False,
    threshold: Annotated[
        float | None,
        Option(metavar="T", help="Call an image positive from this probability up, for this run."),
    ] = None,
) -> None:
    """Classify images. Prints CSV: image, label, probability, unfamiliar.

    The probability is the positive class's or, with more than two classes, the label's.
    """
    from bitnas.model.classifier import Prediction
    from bitnas.model.table import write_table
    from bitnas.tracking.loading import load_to_run

    classifier = load_to_run(model)
    predictions = classifier.stream(inputs, threshold=threshold)
    flags: Counter[bool | None] = Counter()

    def counted() -> Iterator[Prediction]:
        for each in predictions:
            flags[each.unfamiliar] += 1
            yield each
        if flags[True]:
            sys.stdout.flush()
            print(
                f"Unfamiliar images: {flags[True]:,} of {flags[True] + flags[False]:,}. They are "
                "unlike those that the model was trained on, so do not trust their labels.",
                file=sys.stderr,
            )

    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    write_table(counted(), sys.stdout, classifier.card.classes if probabilities else ())
