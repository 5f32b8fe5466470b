"""Which images must stay together: copies of one picture, and members of one group."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bitnas.data.sources.samples import Sample, fold
from bitnas.errors import UserError
from bitnas.storage import digest

_OPTIONAL_CAPTURE = re.compile(r"(?<![\\\[])\((?!\?)(?=[^()]*\)\?)")


def connect(keys: Sequence[Iterable[Hashable]]) -> NDArray[np.int64]:
    """Number rows, in order of appearance, so that rows sharing any key share a number."""
    holder: dict[Hashable, int] = {}
    links = [(row, holder.setdefault(key, row)) for row, own in enumerate(keys) for key in own]
    ends = np.array(links, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), (ends[0], ends[1])), shape=(len(keys), len(keys)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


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
