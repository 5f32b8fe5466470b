"""Which images must stay together: copies of one picture, and members of one group."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bitnas.data.samples import Sample, fold
from bitnas.data.storage import digest
from bitnas.errors import UserError

_OPTIONAL_CAPTURE = re.compile(r"(?<![\\\[])\((?!\?)(?=[^()]*\)\?)")


def connect(keys: Sequence[Iterable[Hashable]]) -> NDArray[np.int64]:
    """Number rows, in order of appearance, so that rows sharing any key share a number."""
    parent = list(range(len(keys)))

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = row = parent[parent[row]]
        return row

    holder: dict[Hashable, int] = {}
    for row, row_keys in enumerate(keys):
        for key in row_keys:
            if (other := holder.setdefault(key, row)) != row:
                first, second = sorted((root(other), root(row)))
                parent[second] = first
    roots = np.array([root(row) for row in range(len(keys))], np.int64)
    return np.unique(roots, return_inverse=True)[1].astype(np.int64)


def group_ids(
    samples: Sequence[Sample], patients: Sequence[str], pattern: str | None
) -> list[list[str]]:
    """Hashes of each image's groups: from the labels file, the pattern and the DICOM header."""
    finder = _compile(pattern) if pattern else None
    matched = [_match(finder, sample.file.name) if finder else "" for sample in samples]
    if pattern and not any(matched):
        raise UserError(
            f"--group-pattern {pattern} matches no file name, such as {samples[0].file.name}."
        )
    return [
        [digest("group", fold(name)) for name in (sample.group, match, patient) if name]
        for sample, match, patient in zip(samples, matched, patients, strict=True)
    ]


def _compile(pattern: str) -> re.Pattern[str]:
    """Parentheses that are all optional, as in `(OLD-)?IM-\\d+`, do not pick out the group."""
    whole = re.compile(pattern)
    plain, optional = _OPTIONAL_CAPTURE.subn("(?:", pattern)
    has_references = re.search(r"\\\d|\(\?\(", pattern)
    return re.compile(plain) if optional == whole.groups and not has_references else whole


def _match(pattern: re.Pattern[str], path: str) -> str:
    name = path.rpartition("/")[2]
    first, second = (path, name) if "/" in pattern.pattern else (name, path)
    match = pattern.search(first) or pattern.search(second)
    if match is None:
        return ""
    return "/".join(filter(None, match.groups())) or match[0]
