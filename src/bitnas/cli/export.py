import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from bitnas.cli.options import Model


def export(
    model: Model,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a model as one ONNX file, with its class names, threshold and resizing rule."""
    from bitnas.tracking.loading import load

    load(model).export(file)
    print(f"Wrote {file} ({file.stat().st_size / 1000:,.0f} kB).", file=sys.stderr)
