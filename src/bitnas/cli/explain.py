import io
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from bitnas.cli.options import Model
from bitnas.errors import UserError


def explain(
    model: Model,
    images: Annotated[
        list[Path],
        Argument(metavar="IMAGE...", help="Image files, folders or zips.", readable=False),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For the pictures. [default: in mlruns/heat_maps]"),
    ] = None,
    pretrained: Annotated[
        Path | None, Option(metavar="FILE", help="The search's own weights, if they moved.")
    ] = None,
) -> None:
    """Draw heat maps of the evidence. Prints CSV: image, label, probability, heat_map."""
    from bitnas.coordinator import explanation
    from bitnas.model.table import as_path, as_text, write_row

    drawn = explanation.explain(model, images, out, pretrained, partial(print, file=sys.stderr))
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    write_row(["image", "label", "probability", "heat_map"], sys.stdout)
    problems = []
    for each in drawn:
        found = each.prediction
        if found.label is None:
            problems.append(f"  {found.error}")
            continue
        row = as_path(found.image), as_text(found.label), f"{found.probability:.4f}"
        write_row([*row, as_path(str(each.file))], sys.stdout)
    if problems:
        raise UserError("\n".join([f"No heat map for {len(problems)} of the files:", *problems]))
