import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bitnas.cli import options


@options.with_data_options
def inspect(
    data: options.Data,
    test_fraction: options.TestFraction = None,
    image_size: options.ImageSize = None,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE.png", help="The contact sheet. [default: in mlruns/sheets]"),
    ] = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Show what a search would find: classes, splits, duplicates, leaks and unreadable files."""
    from bitnas.coordinator import inspection
    from bitnas.data.splits.rows import unreadable_error
    from bitnas.tracking.store import state_folder

    if sys.stderr.isatty():
        print(f"Reading {data} ...", file=sys.stderr)
    sheet = sheet or state_folder() / "sheets" / f"{data.resolve().stem}.png"
    found = inspection.inspect(
        data, sheet=sheet, test_fraction=test_fraction, image_size=image_size, **reading
    )
    print(json.dumps(found.model_dump(), indent=2) if as_json else found)
    if found.unreadable and not reading["skip_unreadable"]:
        raise unreadable_error(found.unreadable)
