"""Which class is the positive one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from bitnas.data.sources.samples import fold, some
from bitnas.errors import UserError

_POSITIVE = re.compile(
    r"positives?|pos|yes|y|true|\+?1|present|abnormal|anomaly|anomalous|defects?|defective"
    r"|faulty|damaged|diseased?|sick|malignant"
)
_NEGATIVE = re.compile(
    r"negatives?|neg|no|n|false|0|-1|absent|normal|healthy|others?|rest|none|controls?"
    r"|background|benign|good|ok"
)
_NEGATED = re.compile(r"(?:no|not|non|without)[ _-]+(.+)")


@dataclass(frozen=True)
class Classes:
    negative: str
    positive: str
    reason: str


def choose_classes(labels: Iterable[str], wanted: str | None) -> Classes:
    names = spellings(labels)
    listing = some(sorted(names.values()), 30)
    if len(names) < 2:
        raise UserError(f"The data has only one class, {listing}. Two are needed.")
    if wanted is not None:
        if fold(wanted) not in names:
            raise UserError(f"--positive {wanted} is not a class. The classes are: {listing}.")
        choice = fold(wanted), "named by --positive"
    elif evident := evident_positive(names):
        choice = evident
    else:
        problem = (
            "It is not evident which class is the one to detect"
            if len(names) == 2
            else f"There are {len(names):,} classes, and bitnas detects one against the rest"
        )
        raise UserError(f"{problem}. Name it with --positive. The classes are: {listing}.")
    positive = names.pop(choice[0])
    negative = next(iter(names.values())) if len(names) == 1 else rest_name(positive)
    return Classes(negative, positive, choice[1])


def evident_positive(names: Collection[str]) -> tuple[str, str] | None:
    """The positive one of two folded names and the reason, if the names leave no doubt."""
    if len(names) != 2 or (all(map(str.isdigit, names)) and set(names) != {"0", "1"}):
        return None
    first, second = names
    pairs = (first, second), (second, first)
    if len(found := [name for name in names if _POSITIVE.fullmatch(name)]) == 1:
        return found[0], "its name is evidently positive"
    if len(found := [name for name, other in pairs if _is_negative(other, name)]) == 1:
        return found[0], "the other class is evidently negative"
    return None


def rest_name(positive: str) -> str:
    """What the negative class is called when it is several classes."""
    return f"not {positive}"


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each class, by its folded name."""
    return {fold(label): label for label, _ in reversed(Counter(labels).most_common())}


def _is_negative(name: str, opposite: str) -> bool:
    if _NEGATIVE.fullmatch(name):
        return True
    if negated := _NEGATED.fullmatch(name):
        return not _NEGATIVE.fullmatch(negated[1])  # "not ok" is the one to detect.
    # "uncracked" lacks a finding, but "unsafe" is one.
    prefixes = ("no", "not", "non", "un") if opposite.endswith("ed") else ("no", "not", "non")
    return name in (prefix + opposite for prefix in prefixes) and not _NEGATIVE.fullmatch(opposite)
