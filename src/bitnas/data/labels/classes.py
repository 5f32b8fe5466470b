"""Which classes a model tells apart, and which of the data's labels make up each."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from bitnas.data.sources.samples import fold, some
from bitnas.errors import UserError
from bitnas.settings import DataSettings

MOST_CLASSES = 1000

_POSITIVE = re.compile(
    r"positives?|pos|yes|y|true|\+1?|1|present|abnormal|anomaly|anomalous|defects?|defective"
    r"|faulty|damaged|diseased?|sick|malignant"
)
_NEGATIVE = re.compile(
    r"negatives?|neg|no|n|false|0|-1?|absent|normal|healthy|others?|rest|none|controls?"
    r"|background|benign|good|ok"
)
_NEGATED = re.compile(r"(?:no|not|non|without)[ _-]+(.+)")
_UNLABELLED = re.compile(
    r"(?:no|not|non|un|without|to|tobe|needs?)(?:label+(?:s|ed|ing)?|sort(?:ed)?|classif(?:y|ied)"
    r"|annotat(?:ed?|ions?)|categori[sz]ed?|review(?:ed)?|tag(?:ged)?|assigned|predict)"
    r"(?:images?|imgs|data|set|yet)?|todo|inbox|(?:seg)?pred(?:ict)?"
)


@dataclass(frozen=True)
class Wanted:
    """The classes that the user or a model names. They tell which column or folder is the label."""

    positives: tuple[str, ...] = ()
    negatives: tuple[str, ...] = ()
    known: frozenset[str] = frozenset()  # a model's classes, folded

    @classmethod
    def of(cls, settings: DataSettings, classes: tuple[str, ...] = ()) -> Self:
        known = frozenset(fold(part) for name in classes for part in (name, *name.split(" or ")))
        if settings.named_classes or len(classes) != 2:
            return cls(settings.positives, settings.negatives, known)
        if classes[1] == _rest_name(classes[0]):
            return cls((), tuple(classes[0].split(" or ")), known)
        return cls(tuple(classes[1].split(" or ")), (), known)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(map(fold, self.positives + self.negatives)) or self.known

    def is_among(self, labels: Iterable[str]) -> bool:
        return bool(self.names) and any(fold(label) in self.names for label in labels)

    def has(self, label: str) -> bool:
        """Whether the user or the model calls a class so, on either side."""
        return fold(label) in self.names | self.known

    def fits(self, labels: Iterable[str]) -> bool:
        """Whether these are plainly the classes: as wanted or, if none is, an evident pair."""
        names = {fold(label) for label in labels}
        if self.names:
            return not names.isdisjoint(self.names | self.known)
        return bool(evident_positive([n for n in names if not is_unlabelled(n) and n != "unknown"]))


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]  # of two, the negative comes first
    index: dict[str, int]  # the class of each label that is used, by its folded name
    reason: str = ""  # why the positive class is that one

    def of(self, label: str) -> int | None:
        return self.index.get(fold(label))


def choose_classes(labels: Sequence[str], settings: DataSettings) -> Classes:
    names = spellings(labels)
    listing = some(list(names.values()), 30)
    if len(names) < 2:
        raise UserError(f"The data has only one class, {listing}. Two are needed.")
    if not are_few(len(names), len(labels)):
        raise UserError(
            f"{len(labels):,} images have {len(names):,} different labels, so these are not "
            f"classes: {some(list(names.values()), 5)}. Give --labels, or --label-column."
        )
    if settings.named_classes:
        return _named(names, settings)
    if len(names) > MOST_CLASSES:
        raise UserError(
            f"There are {len(names):,} classes, and the limit is {MOST_CLASSES:,}. "
            "Merge some, or name those to detect with --positive."
        )
    if len(names) > 2:
        return Classes(tuple(names.values()), {name: at for at, name in enumerate(names)})
    if not (evident := evident_positive(names)):
        raise UserError(
            "It is not evident which class is the one to detect. Name it with --positive. "
            f"The classes are: {listing}."
        )
    return _two_sides(names, [], [evident[0]], evident[1])


def model_classes(
    labels: Sequence[str], settings: DataSettings, classes: tuple[str, ...]
) -> Classes:
    """A trained model's class for each label. A label that it does not know has none."""
    names = spellings(labels)
    if settings.named_classes:
        if len(classes) > 2:
            raise UserError(
                f"The model has {len(classes)} classes, so none is positive or negative. "
                "Leave out --positive and --negative."
            )
        return Classes(classes, _named(names, settings).index, "the model's")
    index = {fold(name): at for at, name in enumerate(classes)}
    if len(classes) == 2:  # Their names say which labels they were made of.
        parts = {fold(p): at for at, name in enumerate(classes) for p in name.split(" or ")}
        rest = [at for at in (0, 1) if classes[at] == _rest_name(classes[1 - at])]
        if rest:
            parts = dict.fromkeys(names, rest[0]) | {
                p: at for p, at in parts.items() if at != rest[0]
            }
        index = parts | index
    return Classes(classes, index, "the model's")


def is_evidently_negative(name: str) -> bool:
    return bool(_NEGATIVE.fullmatch(name))


def is_unlabelled(name: str) -> bool:
    return bool(_UNLABELLED.fullmatch(re.sub(r"[\W\d_]", "", fold(name))))


def are_few(values: int, rows: int) -> bool:
    """Whether so many different values could be classes, and not names or measurements."""
    return values <= max(10, rows / 2)


def _named(names: dict[str, str], settings: DataSettings) -> Classes:
    sides = {"--negative": settings.negatives, "--positive": settings.positives}
    for option, wanted in sides.items():
        if unknown := [name for name in wanted if fold(name) not in names]:
            listing = some(list(names.values()), 30)
            raise UserError(f"{option} {unknown[0]} is not a class. The classes are: {listing}.")
    negatives, positives = ([n for n in names if n in map(fold, side)] for side in sides.values())
    if both := [names[name] for name in negatives if name in positives]:
        raise UserError(f"{both[0]} is both --positive and --negative. Give it once.")
    reason = "named by --positive" if positives else "all but --negative"
    return _two_sides(names, negatives, positives, reason)


def _two_sides(
    names: dict[str, str], negatives: list[str], positives: list[str], reason: str
) -> Classes:
    """A side that is not given is all the other labels."""
    given = " or ".join(names[name] for name in negatives + positives)
    rest = [name for name in names if name not in negatives + positives]
    if not (rest or (negatives and positives)) and len(names) > 1:
        raise UserError(f"That puts every class on one side: {given}. Leave one for the other.")
    negative, positive = (
        " or ".join(names[name] for name in side or rest)
        if side or len(rest) == 1
        else _rest_name(given)
        for side in (negatives, positives)
    )
    index = dict.fromkeys(negatives or rest, 0) | dict.fromkeys(positives or rest, 1)
    return Classes((negative, positive), index, reason)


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


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each class, by its folded name. 2 comes before 10."""
    found = {fold(label): label for label, _ in reversed(Counter(labels).most_common())}
    order = sorted(found, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
    return {name: found[name] for name in order}


def _rest_name(other: str) -> str:
    """What a class is called when it is all the labels but those of the other."""
    return f"not {other}"


def _is_negative(name: str, opposite: str) -> bool:
    if _NEGATIVE.fullmatch(name):
        return True
    if negated := _NEGATED.fullmatch(name):
        return not _NEGATIVE.fullmatch(negated[1])  # "not ok" is the one to detect.
    # "uncracked" lacks a finding, but "unsafe" is one.
    prefixes = ("no", "not", "non", "un") if opposite.endswith("ed") else ("no", "not", "non")
    return name in (prefix + opposite for prefix in prefixes) and not _NEGATIVE.fullmatch(opposite)
