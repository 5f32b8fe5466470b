"""A labels file: its columns, and the image that each row means."""

import re
from collections import defaultdict

from bitnas.data.labels.folders import split_folders
from bitnas.data.sources.files import IMAGE_SUFFIXES, ImageFile
from bitnas.data.sources.samples import Sample, Split, bullets, fold, shared_depth, split_named
from bitnas.data.sources.sheets import Lines, readings
from bitnas.errors import UserError

# For each role, headings in order of preference, without case, spaces or punctuation.
_HEADINGS = {
    "image": (
        r"images?",
        r"(image|img|file|relative)(file)?(path|name)s?|paths?|files?|img|fname|picture|photo",
        r"(image|img|file)(id|index)",
        r"name|id",
    ),
    "label": (r"labels?", r"(class|label|category)(name|label|id)?|target|y", r"diagnosis"),
    "group": (r"groups?(id|name)?", r"(patient|subject)(id|name|no|number)?", r"(case|document)id"),
    "split": (r"splits?",),
    "subset": (r"(sub|data)?set|partition|usage|phase|fold",),  # a split only if it names one
}
_MISSING = re.compile(r"|n/?a|nan|null|<na>|[?-]+|#n/a|#.+[!?]", re.IGNORECASE)
_TITLE_ROWS = 30
_PROBLEMS_SHOWN = 50


class NoLabelsError(UserError):
    """The table is about something else."""


class _Finder:
    """Finds a listed image whose path is longer or shorter, in other case, or has no suffix."""

    def __init__(self, images: list[ImageFile], split: Split | None) -> None:
        self._split = split
        self._exact = {image.name: image for image in images}
        self._by_file_name: dict[str, list[tuple[list[str], ImageFile]]] = defaultdict(list)
        paths = [fold(image.name).split("/") for image in images]
        self._wrapping = shared_depth([path[:-1] for path in paths])
        for (*folders, name), image in zip(paths, images, strict=True):
            stem = name.rsplit(".", 1)[0]
            for key in {name, stem, stem.lstrip("0") or "0" if stem.isdigit() else stem}:
                self._by_file_name[key].append((folders, image))

    def find(self, listed: str) -> list[ImageFile]:
        if listed in self._exact:
            return [self._exact[listed]]
        *parts, name = re.split(r"[\\/]", fold(listed))
        given = [part for part in parts if part.strip(".")]
        matches = [
            (len(folders) if _ends_with(given, folders) else 0, image)
            for folders, image in self._by_file_name.get(name, [])
            if _ends_with(folders, given) or _ends_with(given, folders[self._wrapping :])
        ]
        best = max((depth for depth, _ in matches), default=0)
        found = [image for depth, image in matches if depth == best]
        if len(found) > 1 and self._split:
            own = [i for i in found if self._split in map(split_named, i.name.split("/")[:-1])]
            return own or found
        return found


def samples_from_table(
    title: str, content: bytes, images: list[ImageFile], split: Split | None = None
) -> list[Sample]:
    """The listed images. A split column outranks the names of folders.

    If the table is that of one `split`, a name that fits several images means the one there.
    """
    finder = _Finder(images, split)
    for sheets in readings(title, content):
        if table := [row for name, rows in sheets.items() for row in _table(name, rows, finder)]:
            break
    else:
        raise NoLabelsError(
            f"{title} needs a column `image` and a column `label` (`group` and `split` are "
            f"optional), with a row for each image, such as {images[0].name}."
        )
    samples: dict[str, Sample] = {}
    problems = []
    for line, row in table:
        try:
            sample = _sample(row, finder)
            if _facts(samples.setdefault(sample.file.name, sample)) != _facts(sample):
                raise ValueError("is listed earlier with another label, group or split")
        except ValueError as problem:
            problems.append(f"line {line}: {row['image'] or 'the row'} {problem}")
    if problems:
        raise UserError(
            f"{title} has rows to mend or remove ({len(problems):,} in all):"
            + bullets(problems[:_PROBLEMS_SHOWN])
        )
    listed = list(samples.values())
    if any(sample.split for sample in listed):
        return listed
    splits, _ = split_folders([sample.file for sample in listed])
    return [Sample(s.file, s.label, own, s.group) for s, own in zip(listed, splits, strict=True)]


def _table(sheet: str, rows: Lines, finder: _Finder) -> list[tuple[int, dict[str, str]]]:
    """The rows below the heading, by role. Empty if these rows are no table of labels."""
    columns, body = _layout(rows, finder)
    table = []
    for line, cells in body:
        row = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
        if cells[0].startswith("#") and not finder.find(row["image"]):
            continue
        row.setdefault("split", next(filter(split_named, (row.get("subset", ""), sheet)), ""))
        table.append((line, row))
    return table


def _layout(rows: Lines, finder: _Finder) -> tuple[dict[str, int], Lines]:
    """The column of each role, and the rows of images."""
    heading: list[str] = []
    for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        columns = _columns(cells)
        if "image" in columns and "label" in columns:
            return columns, [row for row in rows[index + 1 :] if row[1] != cells]
        if len(cells) > 1 and (finder.find(cells[0]) or fold(cells[0]).endswith(IMAGE_SUFFIXES)):
            # The images come first, under an unusual heading or none: one column must be left.
            columns = _columns(heading) | {"image": 0}
            filled = {at for _, row in rows[index:] for at, cell in enumerate(row) if cell}
            left = {columns["label"]} if "label" in columns else filled - set(columns.values())
            return (columns | {"label": left.pop()}, rows[index:]) if len(left) == 1 else ({}, [])
        heading = cells
    return {}, []


def _columns(cells: list[str]) -> dict[str, int]:
    headings = [re.sub(r"\(.*\)|[\W_]", "", fold(cell)) for cell in cells]
    columns: dict[str, int] = {}
    for role, patterns in _HEADINGS.items():
        for pattern in patterns:
            for index, heading in enumerate(headings):
                if re.fullmatch(pattern, heading):
                    columns.setdefault(role, index)
    return columns


def _sample(row: dict[str, str], finder: _Finder) -> Sample:
    matches = finder.find(row["image"])
    if not matches:
        raise ValueError("is not in the data" if row["image"] else "names no image")
    if len(matches) > 1:
        raise ValueError(f"could be {matches[0].name} or {matches[1].name}; give its whole path")
    if _MISSING.fullmatch(row["label"]):
        raise ValueError("has no label")
    split, group = (
        "" if _MISSING.fullmatch(cell) else cell for cell in (row["split"], row.get("group", ""))
    )
    if split and not split_named(split):
        raise ValueError(f"has the split '{split}'; use train, val or test")
    return Sample(matches[0], _label(row["label"]), split_named(split), group)


def _label(cell: str) -> str:
    if re.fullmatch(r"[+-]?\d+([.,]0+|(\.\d+)?[eE][+-]\d\d)", cell):  # 1,0 and 1e+00 are 1
        return f"{float(cell.replace(',', '.')):g}"
    return " ".join(cell.split()).removesuffix(".")


def _facts(sample: Sample) -> tuple[str, str, Split | None]:
    return fold(sample.label), fold(sample.group), sample.split


def _ends_with(path: list[str], end: list[str]) -> bool:
    return not end or path[-len(end) :] == end
