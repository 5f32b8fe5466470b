import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bitnas.cli import options


@options.with_data_options
def init(
    data: Annotated[
        Path | None,
        Argument(metavar="DATA", help="A folder, zip or .npz of labelled images. [default: data]"),
    ] = None,
    name: options.Name = None,
    test_fraction: options.TestFraction = None,
    image_size: options.ImageSize = None,
    **reading: Any,
) -> None:
    """Make this folder a DVC project for your own data."""
    from bitnas.pipeline.project import create_project

    reading |= {"test_fraction": test_fraction, "image_size": image_size}
    for line in create_project(data, name=name, **reading):
        print(line, file=sys.stderr)
