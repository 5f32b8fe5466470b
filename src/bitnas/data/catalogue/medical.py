"""Importers for the X-ray datasets, whose labels and patients stand in their paths."""

import re
from collections.abc import Iterator

from bitnas.data.catalogue.writing import Imported
from bitnas.data.sources.files import ImageFile
from bitnas.images.picture import ImageError

_ANTCZAK = (
    r"stenosis_data/(?P<split>train|validation|test)/(?P<label>positive|negative)/"
    r"(?P<name>[\w-]+\.png)"
)
_STENOSIS608 = r"(?P<name>\d+_(?P<label>positive|negative)\.pgm)"
_PNEUMONIA = r"(?P<split>train|val|test)/(?P<label>normal|pneumonia)/(?P<name>[^/:]+\.jpe?g)"
# Patient numbers restart for each kind of infection, so the kind is part of the patient.
_PATIENT = re.compile(r"person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+")


def import_antczak(files: list[ImageFile]) -> Iterator[Imported]:
    for path, content in _matching(files, _ANTCZAK):
        yield Imported(path["name"], content, path["label"].lower(), split=path["split"].lower())


def import_stenosis608(files: list[ImageFile]) -> Iterator[Imported]:
    for path, content in _matching(files, _STENOSIS608):
        yield Imported(path["name"], content, path["label"].lower())


def import_pneumonia(files: list[ImageFile]) -> Iterator[Imported]:
    for path, content in _matching(files, _PNEUMONIA):
        patient = _PATIENT.match(path["name"])
        # Kaggle's copy moves 16 training images to `val`: too few to validate on.
        split = "test" if path["split"].lower() == "test" else "train"
        group = patient[0] if patient else path["name"]
        yield Imported(path["name"], content, path["label"].upper(), group, split)


def _matching(files: list[ImageFile], ending: str) -> Iterator[tuple[re.Match[str], bytes]]:
    for file in files:
        if path := re.search(rf"(?:^|/){ending}$", file.name, re.IGNORECASE):
            try:
                yield path, file.read()
            except ImageError as error:
                raise ImageError(f"{file.name} {error}") from None
