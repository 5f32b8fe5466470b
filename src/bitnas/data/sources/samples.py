"""One labelled image, and the words by which users name their splits."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from bitnas.data.sources.files import ImageFile

Split = Literal["train", "validation", "test"]

_SPLIT_WORDS: dict[Split, str] = {
    "train": "train|training|trn|trainval",
    "validation": "val|valid|validation|validate|validating|dev|eval|evaluation",
    "test": "test|tests|testing|tst|holdout|heldout",
}
_FILLER = "(?:seg|sets?|data|images?|imgs?|files|split|samples|labels|public|private)*"


@dataclass(frozen=True)
class Sample:
    file: ImageFile
    label: str
    split: Split | None = None
    group: str = ""


@lru_cache(maxsize=4096)
def split_named(name: str) -> Split | None:
    """The split that a folder or a cell such as "Training set" or "val2017" stands for."""
    letters = re.sub(r"[\W\d_]", "", fold(name))
    for split, words in _SPLIT_WORDS.items():
        if re.fullmatch(f"{_FILLER}(?:{words}){_FILLER}", letters):
            return split
    return None


def fold(text: str) -> str:
    """Text without the differences of case and of Unicode form that systems introduce."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """How many leading parts all the paths have in common."""
    columns = enumerate(zip(*paths, strict=False))
    return next((i for i, parts in columns if len(set(parts)) > 1), min(map(len, paths)))


def bullets(items: Sequence[str]) -> str:
    return "".join(f"\n  {item}" for item in items)


def some(items: Sequence[str], limit: int = 10) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
