"""JSON as a table: a row for each record, and a column for each path of keys within it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from bitnas.data.sources.files import IMAGE_SUFFIXES
from bitnas.data.sources.samples import split_named
from bitnas.errors import UserError

SEVERAL = "|"  # between the values of a list
NO_FINDING = "none"  # the label of an image in which nothing was found

_COCO = "images", "annotations", "categories"


class NotATableError(UserError):
    """The file cannot be cut into rows."""


def json_rows(title: str, text: str) -> tuple[str, list[tuple[int, list[str]]]]:
    """What the rows' numbers count, and the rows, headings first."""
    lines = [(at, line) for at, line in enumerate(text.splitlines(), 1) if line.strip()]
    is_lines = len(lines) > 1 and lines[0][1].strip()[0] + lines[0][1].strip()[-1] == "{}"
    records = []
    for at, document in lines if is_lines else [(1, text)]:
        try:
            records.append((at, json.loads(document)))
        except (ValueError, RecursionError) as error:
            line, reason = at + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
            raise NotATableError(
                f"{title}, line {line}: {reason}. Mend it or export it again."
            ) from None
    if not is_lines:
        records = list(enumerate(_records(records[0][1]), 1))
    return "line" if is_lines else "record", record_rows(records)


def record_rows(records: Iterable[tuple[int, Any]]) -> list[tuple[int, list[str]]]:
    flat = [(at, flatten(_keyed(record))) for at, record in records]
    headings = list({key: None for _, record in flat for key in record})
    rows = [(at, [record.get(key, "") for key in headings]) for at, record in flat]
    return [(0, headings), *rows]


def flatten(value: Any, heading: str = "") -> dict[str, str]:
    found = defaultdict(list)
    for key, leaf in _leaves(value, heading):
        found[key].append(leaf)
    return {key: SEVERAL.join(leaves) for key, leaves in found.items()}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, path)
    elif value is not None:
        yield path, str(value)


def _keyed(record: Any) -> Any:
    return (
        {f"column {at}": v for at, v in enumerate(record, 1)}
        if isinstance(record, list)
        else record
    )


def _records(document: Any) -> list[Any]:
    """Records, COCO's lists, columns, or a mapping from images, splits or classes."""
    if isinstance(document, list):
        return document
    if all(isinstance(document.get(key), list) for key in _COCO):
        return _coco(*([flatten(x) for x in document[k]] for k in _COCO))
    inner = [value for value in document.values() if isinstance(value, list | dict)]
    splits = {
        k: v for k, v in document.items() if split_named(k) and isinstance(v, list | dict) and v
    }
    if len(splits) > 1:
        return [
            (_keyed(record) if isinstance(record, list | dict) else {"image": record})
            | {"split": split}
            for split, part in splits.items()
            for record in _records(part)
        ]
    if inner and len(largest := max(inner, key=len)) > len(document):
        return _by_key(document) or _records(largest)
    return [
        {"image": key} | (value if isinstance(value, dict) else {"label": value})
        for key, value in document.items()
    ]


def _by_key(document: dict[str, Any]) -> list[Any]:
    """The rows of a mapping from classes to images, or from headings to columns as pandas saves."""
    parts = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [
            dict(zip(map(str, document["columns"]), row, strict=False))
            for row in document["data"]
            if isinstance(row, list)
        ]
    if len(parts) < 2 or not all(isinstance(part, type(parts[0])) for part in parts):
        return []
    if isinstance(parts[0], dict):
        is_table = all(part.keys() == parts[0].keys() for part in parts)
        index = list(parts[0]) if is_table else []
        return [{"index": at} | {key: part[at] for key, part in document.items()} for at in index]
    if all(str(cell).lower().endswith(IMAGE_SUFFIXES) for part in parts for cell in part):
        return [{"image": cell, "label": key} for key, part in document.items() for cell in part]
    if len(set(map(len, parts))) > 1:
        return []
    return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]


def _coco(
    images: list[dict[str, str]], annotations: list[dict[str, str]], classes: list[dict[str, str]]
) -> list[Any]:
    names = {category.get("id"): category.get("name") for category in classes}
    labels = defaultdict(list)
    for annotation in annotations:
        labels[annotation.get("image_id")].append(names.get(annotation.get("category_id")))
    return [image | {"label": labels.get(image.get("id"), NO_FINDING)} for image in images]
