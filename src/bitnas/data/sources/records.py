"""JSON as a table: a row for each record, and a column for each path of keys within it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from bitnas.errors import UserError

SEVERAL = "|"  # between the values of a list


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
    flat = [(at, flatten(record)) for at, record in records]
    headings = list({key: None for _, record in flat for key in record})
    rows = [(at, [record.get(key, "") for key in headings]) for at, record in flat]
    return "line" if is_lines else "record", [(0, headings), *rows]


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


def _records(document: Any) -> list[Any]:
    """A list of records, COCO's three lists, or a mapping from images; wrapped or not."""
    if isinstance(document, list):
        return document
    if {"images", "annotations", "categories"} <= document.keys():
        return _coco(
            *([flatten(x) for x in document[k]] for k in ("images", "annotations", "categories"))
        )
    inner = [value for value in document.values() if isinstance(value, list | dict)]
    if inner and len(largest := max(inner, key=len)) > len(document):
        return _records(largest)
    return [
        {"image": key} | (value if isinstance(value, dict) else {"label": value})
        for key, value in document.items()
    ]


def _coco(
    images: list[dict[str, str]], annotations: list[dict[str, str]], classes: list[dict[str, str]]
) -> list[Any]:
    names = {category.get("id"): category.get("name") for category in classes}
    labels = defaultdict(list)
    for annotation in annotations:
        labels[annotation.get("image_id")].append(names.get(annotation.get("category_id")))
    return [image | {"label": labels.get(image.get("id"), "none")} for image in images]
