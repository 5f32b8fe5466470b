"""Labels, splits and groups read from the names of folders and files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bitnas.data.labels.classes import Wanted, is_evidently_negative, is_unlabelled
from bitnas.data.labels.headings import FEWEST_GROUPS, PEOPLE, SUBJECTS
from bitnas.data.labels.source import Source
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.samples import (
    Sample,
    Split,
    bullets,
    fold,
    shared_depth,
    some,
    split_named,
)
from bitnas.errors import UserError

_FEW_CLASSES = 20  # More, in file names, need ten images each.
_FOLDERS_A_CLASS = 4  # So many that differ only by a number are subjects, and not kinds.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBER = r"[ ._-]?(?:id|no)?[ ._-]?\d+"
_PERSON = re.compile(rf"(?:{PEOPLE}|pat|pt|subj?){_NUMBER}")
_SUBJECT = re.compile(rf"(?:{SUBJECTS}|pat|pt|subj?){_NUMBER}")
_BATCH = re.compile(
    rf"(?<![a-z])(?:{SUBJECTS}|batch|part|site|fold|cam|camera|day|lot|run|images?|imgs|data|pat|pt"
    rf"|subj?)s?{_NUMBER}|^\d{{4}}([._-]?)\d\d\1\d\d[\d\W_]*"
)
_HASH = re.compile(r"_[a-z]+\.rf\.\w+$|[0-9a-f]{16,}")  # as exports add to a file's name


@dataclass(frozen=True)
class Reading:
    """One way to read a label from every path; "" where a path has none."""

    labels: list[str]
    level: int = 0  # of the folder, from 1; 0 for a part of a name
    must_fit: bool = False  # too far-fetched unless it gives the classes that are wanted


def from_folders(images: list[ImageFile], wanted: Wanted, level: int = 0) -> Source | None:
    """Label by the level of folders that holds the classes, if any does."""
    folders = {image.name.rpartition("/")[0] for image in images}
    names = {name for folder in folders for name in folder.split("/")}
    vague = {name for name in names if is_unlabelled(name) and not wanted.has(name)}
    kept = (
        [image for image in images if vague.isdisjoint(image.name.split("/")[:-1])] if vague else []
    )
    if kept and (source := _from_levels(kept, wanted, level)):
        source.leave("Unlabelled", *sorted({i.name for i in images} - {i.name for i in kept}))
        return source
    return _from_levels(images, wanted, level)


def _from_levels(images: list[ImageFile], wanted: Wanted, level: int) -> Source | None:
    splits, folders = split_folders(images)
    depth = max(map(len, folders))
    readings = [Reading(_at(folders, at), at + 1) for at in range(depth)]
    if level:
        return _label(images, splits, readings[level - 1 : level], wanted, "folder names")
    readings += [Reading(_at(folders, -1), depth)]
    readings = [own for reading in readings for own in _folder_readings(reading)]
    return _label(images, splits, readings, wanted, "folder names")


def from_names(images: list[ImageFile], wanted: Wanted) -> Source | None:
    """Label by the part of the file name that holds the classes, if any does."""
    splits = split_folders(images)[0]
    readings = [Reading(own) for own in _name_readings(images) if _could_be_classes(own, splits)]
    return _label(images, splits, readings, wanted, "file names")


def from_one_folder(images: list[ImageFile], wanted: Wanted, root: str) -> Source | None:
    """Data of one class, for a model that knows the name of the folder that it is all in."""
    found = {
        tuple(part for part in (root, *folder.split("/")) if fold(part) in wanted.known)[-1:]
        for folder in {image.name.rpartition("/")[0] for image in images}
    }
    if len(found) > 1 or not (label := found.pop()):
        return None
    rows = zip(images, split_folders(images)[0], strict=True)
    return Source([Sample(image, label[0], split) for image, split in rows], "folder names")


def group_by_folder(source: Source) -> None:
    """The images in a folder such as `patient7` or `study12` show one subject."""

    def group(folder: str) -> str:
        parts = fold(folder).split("/")
        for at, part in enumerate(parts):
            if found := _SUBJECT.match(part):  # Each patient may have a study1.
                return found[0] if _PERSON.match(part) else "/".join([*parts[:at], found[0]])
        return ""

    if any(sample.group for sample in source.samples):
        return
    folders = [sample.file.name.rpartition("/")[0] for sample in source.samples]
    wrapping = shared_depth([folder.split("/") for folder in set(folders)]) if folders else 0
    groups = {folder: group("/".join(folder.split("/")[wrapping:])) for folder in set(folders)}
    labels = {fold(sample.label) for sample in source.samples}
    if len(set(groups.values()) - {""}) >= FEWEST_GROUPS and not any(
        map(_SUBJECT.fullmatch, labels)
    ):
        rows = zip(source.samples, folders, strict=True)
        source.samples = [Sample(s.file, s.label, s.split, groups[folder]) for s, folder in rows]
        source.remarks.append("Each numbered folder of a patient, study or the like is a group.")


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
    parted = {name: split_word(name) for name in {n for path in paths.values() for n in path}}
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


def split_word(name: str) -> tuple[Split, str] | None:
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


def _at(paths: Sequence[Sequence[str]], index: int) -> list[str]:
    return [path[index] if -len(path) <= index < len(path) else "" for path in paths]


def _folder_readings(whole: Reading) -> Iterator[Reading]:
    """The folders' names and, where they are numbered as in `study1_positive`, parts of them."""
    names = set(whole.labels) - {""}
    words = {name: re.findall(r"[^\W_]+", name) for name in names}
    plain = {n: "_".join(w for w in words[n] if not re.search(r"\d", w)) for n in names}
    numbers = {" ".join(w for w in words[n] if re.search(r"\d", w)) for n in names}
    is_numbered = "" not in numbers and all(plain.values())
    kinds = len(set(plain.values()))
    rests = {_BATCH.sub("", fold(name)) for name in names}
    are_counted = all(_BATCH.search(fold(name)) for name in names)
    # In `01_cat` and `10 euro` the number belongs to the class, and in `study1_mild` it does not.
    is_apart = is_numbered and kinds > 1 and (are_counted or _FOLDERS_A_CLASS * kinds <= len(names))
    is_batch = are_counted and len(rests) == 1
    yield Reading(whole.labels, whole.level, must_fit=is_apart or is_batch)
    if is_batch:
        return
    if is_numbered:
        yield Reading([plain.get(name, "") for name in whole.labels], whole.level, not is_apart)
    if is_numbered or are_counted or len(names) > _FEW_CLASSES:
        for end in (-1, 0):
            parts = {name: own[end] for name, own in words.items() if own}
            yield Reading([parts.get(name, "") for name in whole.labels], must_fit=True)


def _name_readings(images: list[ImageFile]) -> Iterator[list[str]]:
    tokens = [re.findall(r"[^\W\d_]+|\d+", _HASH.sub("", image.stem)) for image in images]
    words = [[token for token in name if not token.isdigit()] for name in tokens]
    shared = shared_depth(words)
    yield ["_".join(name[shared:]) for name in words]
    for index in (0, -1, 1, -2, 2, -3):
        yield _at(words, index)
        yield _at(tokens, index)


def _could_be_classes(labels: list[str], splits: list[Split | None]) -> bool:
    pairs = zip(labels, splits, strict=True)
    counts = Counter(fold(label) for label, split in pairs if label and split != "test")
    if any(label.isdigit() for label in counts):
        return set(counts) == {"0", "1"}
    return len(counts) <= counts.total() / (2 if len(counts) <= _FEW_CLASSES else 10)


def _label(
    images: list[ImageFile],
    splits: list[Split | None],
    readings: list[Reading],
    wanted: Wanted,
    origin: str,
) -> Source | None:
    if not (reading := _likeliest(readings, splits, wanted)):
        return None
    source = Source(
        [Sample(*row) for row in zip(images, reading.labels, splits, strict=True)], origin
    )
    trained = {fold(s.label) for s in source.samples if s.label and s.split in ("train", None)}
    for split in ("validation", "test"):
        own = {fold(s.label) for s in source.samples if s.split == split}
        is_vague = all(
            n in ("", "unknown", "images") or is_unlabelled(n) or split_named(n) for n in own
        )
        if trained and own.isdisjoint(trained) and (is_vague or not reading.level):
            source.leave("Unlabelled", *(s.file.name for s in source.samples if s.split == split))
            source.samples = [sample for sample in source.samples if sample.split != split]
    # Beside a train folder, another folder is no class.
    has_train = "train" in splits
    known = {fold(s.label) for s in source.samples if s.label and (s.split or not has_train)}
    if strays := [s.file.name for s in source.samples if fold(s.label) not in known]:
        raise UserError(
            f"The path of these images names no class: {some(strays)}. "
            "Move them into a class folder, leave them out with --exclude, or give --labels."
        )
    return source


def _likeliest(
    readings: list[Reading], splits: list[Split | None], wanted: Wanted
) -> Reading | None:
    """Judged without the test images."""
    ranked = []
    for order, reading in enumerate(readings):
        pairs = zip(reading.labels, splits, strict=True)
        labels = set(
            map(fold, {label for label, split in pairs if split != "test" or wanted.known})
        )
        if len(labels) == 1 and (is_evidently_negative(min(labels)) or wanted.is_among(labels)):
            labels = set(map(fold, reading.labels))  # Sets for finding anomalies train on no other.
        names = labels - {""}
        fits = wanted.fits(names)
        if len(names) > 1 and (fits or not reading.must_fit):
            is_serial = not fits and len({re.sub(r"\d+", "", name) for name in names}) == 1
            # A model's classes tell levels apart. In a file's name, all the words come first.
            size = len(names) if fits or reading.level else 0
            doubt = not fits, -len(names & wanted.known), "" in labels, is_serial
            ranked.append((doubt, size, order, reading))
    if not ranked:
        return None
    doubt, _, _, best = min(ranked)
    if doubt[0] and best.level and not wanted.names:
        rivals = [own for other, _, _, own in ranked if other == doubt and _cross(best, own)]
        if rivals:
            levels = {r.level: some(sorted(set(r.labels) - {""}), 4) for r in (best, *rivals)}
            raise UserError(
                "Several levels of folders could be the classes. Name one with --label-column:"
                + bullets([f"folder{level}: {names}" for level, names in sorted(levels.items())])
            )
    return best


def _cross(first: Reading, second: Reading) -> bool:
    """Whether most of the second's folders recur under the first's, as classes do under sites."""
    parents = Counter(name for _, name in set(zip(first.labels, second.labels, strict=True)))
    return 2 * sum(count > 1 for count in parents.values()) > len(parents)
