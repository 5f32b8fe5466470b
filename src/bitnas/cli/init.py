import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bitnas.cli.options import Labels


def init(
    data: Annotated[
        Path | None,
        Argument(metavar="DATA", help="A folder, zip or .npz of labelled images. [default: data]"),
    ] = None,
    name: Annotated[str | None, Option(help="Names the experiment and the model.")] = None,
    labels: Labels = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The class to detect.")] = None,
) -> None:
    """Make this folder a DVC project for your own data."""
    from bitnas.pipeline.project import create_project

    for line in create_project(data, name=name, labels=labels, positive=positive):
        print(line, file=sys.stderr)
