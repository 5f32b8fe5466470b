"""`bitnas.inspect`."""

import os
from pathlib import Path
from typing import Any

from bitnas.data.audit import Audit
from bitnas.data.contact_sheet import write_contact_sheet
from bitnas.data.prepare import prepare
from bitnas.data.sources.memory import take_data
from bitnas.settings import DataSettings
from bitnas.tracking.store import state_folder


class Inspection(Audit):
    """The fields of `bitnas inspect --json`. It prints as the command does."""

    digest: str
    contact_sheet: str | None

    def __repr__(self) -> str:
        sheet = [f"Contact sheet: {self.contact_sheet}"] if self.contact_sheet else []
        return "\n".join(self.lines(with_names=True) + sheet)

    __str__ = __repr__


def inspect(
    data: Any, *, sheet: str | os.PathLike[str] | None = None, **options: Any
) -> Inspection:
    """What a search would find: classes, splits, duplicates, leaks and unreadable files.

    `data` is as for `bitnas.search`.
    The options are those of `bitnas inspect`, with `_` for `-`. `sheet` is a PNG file to draw.

        found = bitnas.inspect("xrays/", positive="PNEUMONIA")
        found.splits["test"], found.unreadable
    """
    source = take_data(data, options)
    settings = DataSettings.parse(**options)
    dataset = prepare(
        source, settings, state=state_folder(), name=None, skip_unreadable=True, large=True
    )
    if sheet:
        write_contact_sheet(dataset, Path(sheet))
    drawn = str(sheet) if sheet else None
    return Inspection(**dict(dataset.audit), digest=dataset.digest, contact_sheet=drawn)
