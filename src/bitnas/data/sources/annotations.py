"""What tools for drawing boxes export: CVAT's XML, and a VOC, LabelMe or YOLO file an image."""

import json
import re
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.records import NO_FINDING, NotATableError
from bitnas.data.sources.samples import shared_depth

_BOX = re.compile(r"(\d+)(?:\s+-?[\d.]+(?:e-?\d+)?){4,}")


def cvat_records(title: str, content: bytes) -> list[dict[str, Any]]:
    return [
        {
            "image": image.get("name"),
            "subset": image.get("subset"),
            "label": [shape.get("label") for shape in image] or NO_FINDING,
        }
        for image in _xml(title, content).iter("image")
    ]


def findings_beside(
    images: list[ImageFile], others: list[ImageFile]
) -> dict[str, tuple[ImageFile, list[str]]]:
    """Each image's own file of annotations and the labels in it, if most images have one."""
    by_stem = defaultdict(list)
    for file in others:
        if file.suffix in (".xml", ".json", ".txt"):
            by_stem[file.stem].append(file)
    own = {
        image.name: max(files, key=lambda file: _nearness(file, image))
        for image in images
        if (files := by_stem.get(image.stem))
    }
    if 3 * len(own) < 2 * len(images):
        return {}
    names, found = _class_names(others), {}
    for image, file in own.items():
        if (labels := _labels(file, names)) is None:
            return {}
        found[image] = file, labels or [NO_FINDING]
    return found


def _labels(file: ImageFile, names: dict[str, str]) -> list[str] | None:
    """None if the file is something else, such as a caption."""
    content = file.read()
    if file.suffix == ".xml":
        root = _xml(file.name, content)
        objects = [name.text or "" for name in root.iterfind("object/name")]
        return objects if root.tag == "annotation" else None
    if file.suffix == ".txt":
        lines = content.decode("utf-8-sig", "replace").splitlines()
        boxes = [_BOX.fullmatch(line.strip()) for line in lines if line.strip()]
        return [names.get(box[1], box[1]) for box in boxes if box] if all(boxes) else None
    try:
        record = json.loads(content)
        flags = [flag for flag, is_set in (record.get("flags") or {}).items() if is_set]
        return flags + [str(shape["label"]) for shape in record["shapes"]]
    except (ValueError, LookupError, AttributeError, TypeError):
        return None


def _class_names(files: list[ImageFile]) -> dict[str, str]:
    """YOLO numbers the classes, and lists their names apart."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    for file in files:
        names: Any = None
        if file.suffix == ".names" or file.name.rpartition("/")[2] == "classes.txt":
            names = file.read().decode("utf-8-sig", "replace").splitlines()
        elif file.suffix in (".yaml", ".yml"):
            try:  # As text throughout, so that a class called `no` keeps its name.
                names = YAML(typ="base").load(file.read())["names"]
            except (YAMLError, LookupError, TypeError):
                continue
        if isinstance(names, list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(number): str(name).strip() for number, name in pairs}
    return {}


def _xml(title: str, content: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise NotATableError(f"{title}: {error}. Mend it or export it again.") from None


def _nearness(file: ImageFile, image: ImageFile) -> tuple[int, int]:
    """`labels/val/1.txt` is for `images/val/1.png`."""
    first, second = file.name.split("/"), image.name.split("/")
    return len(set(first) & set(second)), shared_depth([first, second])
