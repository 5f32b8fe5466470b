"""The image that a table's cell means."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

from bitnas.data.sources.files import IMAGE_SUFFIXES, ImageFile
from bitnas.data.sources.samples import fold, shared_depth
from bitnas.data.sources.sheets import clean_cell

Folders = tuple[str, ...]

_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")  # as labelling tools add


class Finder:
    """Finds an image by a longer or shorter path, a URL, or a name in other case or suffix."""

    def __init__(self, images: list[ImageFile]) -> None:
        self.example = images[0].name
        self._exact = {image.name: image for image in images}
        self._by_file_name: dict[str, list[tuple[Folders, ImageFile]]] = defaultdict(list)
        # Cells have lost their invisible marks, which some systems put in files' names.
        paths = [fold(clean_cell(image.name)).split("/") for image in images]
        self._wrapping = shared_depth([path[:-1] for path in paths])
        for (*folders, name), image in zip(paths, images, strict=True):
            stem = name.rsplit(".", 1)[0]
            for key in {name, stem, stem.lstrip("0") or "0" if stem.isdigit() else stem}:
                self._by_file_name[key].append((tuple(folders), image))
        self._namesakes = cache(self._by_folders)

    def find(self, listed: str) -> list[ImageFile]:
        if listed in self._exact:
            return [self._exact[listed]]
        return next(filter(None, map(self._matches, _spellings(listed))), [])

    def _matches(self, path: str) -> list[ImageFile]:
        *parts, name = path.split("/")
        if name not in self._by_file_name:
            return []
        if len(named := self._by_file_name[name]) == 1 and not parts:
            return [named[0][1]]
        given = tuple(part for part in parts if part.strip("."))
        whole, unwrapped, ending = self._namesakes(name)
        for tail in _tails(given):
            if tail and tail in whole:
                return whole[tail]
        longer = (unwrapped[tail] for tail in _tails(given) if tail in unwrapped)
        return ending.get(given) or next(longer, [])

    def _by_folders(self, name: str) -> list[dict[Folders, list[ImageFile]]]:
        """The images of one name by all their folders, those below the wrapping, and the last."""
        indexes: list[dict[Folders, list[ImageFile]]] = [defaultdict(list) for _ in range(3)]
        whole, unwrapped, ending = indexes
        for folders, image in self._by_file_name[name]:
            whole[folders].append(image)
            unwrapped[folders[self._wrapping :]].append(image)
            for tail in _tails(folders):
                ending[tail].append(image)
        return indexes


def has_image_suffix(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _spellings(listed: str) -> Iterator[str]:
    path = fold(listed).replace("\\", "/")
    yield path
    address, _, query = fold(unquote(listed)).replace("\\", "/").partition("?")
    path = query.rpartition("=")[2] if has_image_suffix(query) else address
    yield path
    yield (path := _UPLOAD_PREFIX.sub("", path))
    if has_image_suffix(path):  # The images were converted after the table was written.
        yield path.rpartition(".")[0]


def _tails(folders: Folders) -> Iterator[Folders]:
    return (folders[start:] for start in range(len(folders) + 1))
