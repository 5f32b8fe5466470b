"""Labels and splits read from the names of folders and files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bitnas.data.labels.classes import evident_positive
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.samples import Sample, Split, fold, shared_depth, some, split_named
from bitnas.errors import UserError

# One way to read a label from every path; "" where a path has none.
Reading = list[str]

_MOST_CLASSES_IN_NAMES = 20
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def samples_from_folders(images: list[ImageFile], positive: str | None) -> list[Sample] | None:
    """Label by the level of folders that holds the classes, if any does."""
    splits, folders = split_folders(images)
    depth = max(map(len, folders))
    readings = [_at(folders, level) for level in (*range(depth), -1)]
    return _label(images, splits, readings, positive)


def samples_from_names(images: list[ImageFile], positive: str | None) -> list[Sample] | None:
    """Label by the part of the file name that holds the classes, if any does."""
    readings = [reading for reading in _name_readings(images) if _could_be_classes(reading)]
    return _label(images, split_folders(images)[0], readings, positive)


def split_folders(images: list[ImageFile]) -> tuple[list[Split | None], list[tuple[str, ...]]]:
    """Each image's split, and its other folders below those that wrap the whole dataset."""
    parents = [image.name.rpartition("/")[0] for image in images]
    paths = {parent: tuple(filter(None, parent.split("/"))) for parent in set(parents)}
    wrapping = shared_depth(list(paths.values()))
    paths = _part_split_words({parent: path[wrapping:] for parent, path in paths.items()})
    levels = _split_levels(list(paths.values()))
    found: dict[str, tuple[Split | None, tuple[str, ...]]] = {}
    for parent, path in paths.items():
        at = next((i for i in levels if i < len(path) and split_named(path[i])), None)
        found[parent] = (
            (None, path) if at is None else (split_named(path[at]), path[:at] + path[at + 1 :])
        )
    return [found[parent][0] for parent in parents], [found[parent][1] for parent in parents]


def _part_split_words(paths: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Read "xray_train" as "train/xray", where "xray_test" or "test" stands beside it."""
    parted = {name: _split_word(name) for name in {n for path in paths.values() for n in path}}
    splits = defaultdict(set)
    for path in paths.values():
        for level, name in enumerate(path):
            if found := parted[name]:
                splits[path[:level], fold(found[1])].add(found[0])

    def parts(above: tuple[str, ...], name: str) -> tuple[str, ...]:
        found = parted[name]
        if found and found[1] and len(splits[above, fold(found[1])] | splits[above, ""]) > 1:
            return found
        return (name,)

    return {
        parent: tuple(part for level, name in enumerate(path) for part in parts(path[:level], name))
        for parent, path in paths.items()
    }


def _split_word(name: str) -> tuple[Split, str] | None:
    """The split that one word of a name stands for, and the rest of the name."""
    if split := split_named(name):
        return split, ""
    for word in _WORD.finditer(name):
        if split := split_named(word[0]):
            return split, (name[: word.start()] + name[word.end() :]).strip(" ._-")
    return None


def _split_levels(paths: list[tuple[str, ...]]) -> list[int]:
    """The levels whose folders are splits. "valid", "test" and "train" can also name classes."""
    top = {fold(path[0]) for path in paths if path}
    levels = []
    for level in range(max(map(len, paths))):
        named = [path for path in paths if level < len(path) and split_named(path[level])]
        holds_top_classes = any(fold(part) in top for path in named for part in path[level + 1 :])
        if len({split_named(path[level]) for path in named}) > 1 or holds_top_classes:
            levels.append(level)
    return levels


def _at(paths: Sequence[Sequence[str]], index: int) -> Reading:
    return [path[index] if -len(path) <= index < len(path) else "" for path in paths]


def _name_readings(images: list[ImageFile]) -> Iterator[Reading]:
    stems = [image.name.rpartition("/")[2].rsplit(".", 1)[0] for image in images]
    tokens = [re.findall(r"[^\W\d_]+|\d+", stem) for stem in stems]
    words = [[token for token in name if not token.isdigit()] for name in tokens]
    shared = shared_depth(words)
    yield ["_".join(name[shared:]) for name in words]
    for index in (0, -1, 1, -2, 2, -3):
        yield _at(words, index)
        yield _at(tokens, index)


def _could_be_classes(reading: Reading) -> bool:
    counts = Counter(fold(label) for label in reading if label)
    if any(label.isdigit() for label in counts):
        return set(counts) == {"0", "1"}
    return len(counts) <= min(_MOST_CLASSES_IN_NAMES, counts.total() / 2)


def _label(
    images: list[ImageFile],
    splits: list[Split | None],
    readings: list[Reading],
    positive: str | None,
) -> list[Sample] | None:
    """Use the likeliest reading, judged without the test images."""

    def training_labels(reading: Reading) -> set[str]:
        pairs = zip(reading, splits, strict=True)
        return set(map(fold, {label for label, split in pairs if split != "test"}))

    def doubt(reading: Reading) -> tuple[bool, bool, int]:
        labels = training_labels(reading)
        names = labels - {""}
        fits = fold(positive) in names if positive else evident_positive(names)
        return not fits, "" in labels, len(names)

    usable = [reading for reading in readings if len(training_labels(reading) - {""}) > 1]
    if not usable:
        return None
    labels = min(usable, key=doubt)
    # Beside a train folder, a folder such as "unlabelled" is no class.
    rows = list(zip(images, labels, splits, strict=True))
    has_train = "train" in splits
    known = {fold(label) for _, label, split in rows if label and (split or not has_train)}
    if strays := [image.name for image, label, _ in rows if fold(label) not in known]:
        raise UserError(
            f"The path of these images names no class: {some(strays)}. "
            "Move them into a class folder or out of the data, or give --labels."
        )
    return [Sample(*row) for row in rows]
