import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from bitnas.cli import options


def inspect(
    data: options.Data,
    labels: options.Labels = None,
    positive: options.Positive = None,
    group_pattern: options.GroupPattern = None,
    test_fraction: options.TestFraction = None,
    image_size: options.ImageSize = None,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE.png", help="The contact sheet. [default: in mlruns/sheets]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show what a search would find: classes, splits, duplicates, leaks and unreadable files."""
    from bitnas.data.contact_sheet import write_contact_sheet
    from bitnas.data.prepare import prepare
    from bitnas.data.splits.rows import unreadable_error
    from bitnas.settings import DataSettings
    from bitnas.tracking.store import state_folder

    settings = DataSettings.parse(
        labels=labels,
        positive=positive,
        group_pattern=group_pattern,
        test_fraction=test_fraction,
        image_size=image_size,
    )
    if sys.stderr.isatty():
        print(f"Reading {data} ...", file=sys.stderr)
    dataset = prepare(data, settings, state=state_folder(), name=None, skip_unreadable=True)
    sheet = sheet or state_folder() / "sheets" / f"{data.resolve().stem}.png"
    write_contact_sheet(dataset, sheet)
    if as_json:
        facts = {"digest": dataset.digest, "contact_sheet": str(sheet)}
        print(json.dumps(dataset.audit.model_dump() | facts, indent=2))
    else:
        print(*dataset.audit.lines(with_names=True), f"Contact sheet: {sheet}", sep="\n")
    if dataset.audit.unreadable:
        raise unreadable_error(dataset.audit.unreadable)
