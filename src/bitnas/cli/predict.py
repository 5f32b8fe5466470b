import io
import sys
from pathlib import Path
from typing import Annotated, cast

from typer import Argument

from bitnas.cli.options import Model


def predict(
    model: Model,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Image files, folders or zips.", readable=False),
    ],
) -> None:
    """Classify images. Prints CSV: image, label, probability of the positive class."""
    from bitnas.model.table import write_table
    from bitnas.tracking.loading import load

    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    write_table(load(model).stream(inputs), sys.stdout)
