"""Which images must stay together: copies of one picture, and members of one group."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bitnas.data.samples import Sample, fold
from bitnas.data.storage import digest
from bitnas.errors import UserError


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
    matched = [_match(pattern, sample.file.name) if pattern else "" for sample in samples]
    if pattern and not any(matched):
        raise UserError(
            f"--group-pattern {pattern} matches no file name, such as {samples[0].file.name}."
        )
    return [
        [digest("group", fold(name)) for name in (sample.group, match, patient) if name]
        for sample, match, patient in zip(samples, matched, patients, strict=True)
    ]


def _match(pattern: str, path: str) -> str:
    match = re.search(pattern, path.rpartition("/")[2]) or re.search(pattern, path)
    if match is None:
        return ""
    return "/".join(filter(None, match.groups())) or match[0]
