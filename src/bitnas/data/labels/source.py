"""What was found in the data: the labelled images, and an account of everything else."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from bitnas.data.sources.samples import Sample


class TableUse(BaseModel):
    name: str
    used: dict[str, list[str]]  # headings, by role
    left: list[str]


@dataclass
class Source:
    samples: list[Sample]  # sorted by name
    labelled_by: str
    unlisted: list[str] = field(default_factory=list)  # images that the labels file omits
    other_files: list[str] = field(default_factory=list)
    tables: list[TableUse] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # names, by the reason
    remarks: list[str] = field(default_factory=list)  # sentences that name no file

    def leave(self, reason: str, *names: str) -> None:
        if names:
            self.left_out.setdefault(reason, []).extend(names)

    def account(self) -> dict[str, Any]:
        """The fields that the audit takes over."""
        return {name: value for name, value in vars(self).items() if name != "samples"}
