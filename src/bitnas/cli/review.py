import io
import sys
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from bitnas.cli.options import Model, with_data_options


@with_data_options
def review(
    model: Model,
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="The searched data, if it has moved.")
    ] = None,
    **reading: Any,
) -> None:
    """Find wrong training labels. Prints CSV: image, label, suggested, score.

    It also writes a page of pictures, where you can change labels and save a labels file.
    """
    from bitnas.coordinator import review as reviewing

    found = reviewing.review(model, data, **reading)
    print(found, file=sys.stderr)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    found.write_table(sys.stdout)
