"""Segmentation masks among the photos: their paths single them out, and their pixels confirm it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
from PIL import Image

from bitnas.data.labels.classes import Wanted
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.samples import shared_depth
from bitnas.images.decoding import decode
from bitnas.images.picture import ImageError

_WORD = re.compile(
    r"(?<![a-z])(?:[a-z]*masks?|gt|ground.?truths?|seg|segs|segmentations?[a-z]*|labels?|label.?ids"
    r"|annotations?|annots?|anno|trimaps?|manual\d?)(?![a-z])"
)
_PHOTOS = re.compile(r"[^/]*(?:images?|imgs?|rgb|originals?)$")  # the name of their folder
_AMBIGUOUS = re.compile(r"label|mask[^s][^/]*/|mask/")  # They name classes too.
_MOST_VERSIONS = 4  # of one picture. More files with one number only count alike.
_SAMPLED = 8  # of each family, so that unchanged data is still little more than listed
_SIDE = 64
_BLACK = 8  # Masks may number their regions from 1.


@dataclass(frozen=True)
class _Suspect:
    file: ImageFile
    photo: ImageFile | None
    has_telling_name: bool  # If not, its background must be black.
    is_called_mask: bool = False

    def is_mask(self) -> bool:
        ground = _flat_ground(self.file)
        if ground == "black" and self.is_called_mask:
            return True
        is_likely = ground == "black" or (ground == "other" and self.has_telling_name)
        # Among drawings, flatness proves nothing.
        return is_likely and not (self.photo and _flat_ground(self.photo))


def find_masks(images: list[ImageFile], wanted: Wanted) -> set[str]:
    """Files are judged by families: one suffix, and one word or ending to a photo's name."""
    masks = set()
    for members in _families(images, wanted):
        sampled = members[:: -(-len(members) // _SAMPLED)]
        failures = (suspect for suspect in sampled if not suspect.is_mask())
        if not next(islice(failures, len(sampled) // 4, None), None):
            masks |= {suspect.file.name for suspect in members}
    return masks if len(masks) < len(images) else set()


def _families(images: list[ImageFile], wanted: Wanted) -> list[list[_Suspect]]:
    paths = [image.name.lower().rsplit(".", 1)[0].split("/") for image in images]
    wrapping = shared_depth([path[:-1] for path in paths])
    stems = defaultdict(list)
    for image, path in zip(images, paths, strict=True):
        stems["/".join(path[wrapping:])].append(image)
    words = {stem: " ".join(_WORD.findall(_without_classes(stem, wanted))) for stem in stems}
    plain = {stem.rpartition("/")[2]: stems[stem][0] for stem, word in words.items() if not word}
    any_photo = next(iter(plain.values()), None)
    numbered = defaultdict(list)
    for stem in stems:
        folder, _, name = stem.rpartition("/")
        if numbers := tuple(re.findall(r"\d+", name)):
            numbered[_PHOTOS.sub("", folder).rstrip("/"), numbers].append(stem)

    def by_number(stem: str) -> str | None:
        """Another picture of this number: beside it, above it, or in a folder of photos."""
        folder, _, name = stem.rpartition("/")
        numbers = tuple(re.findall(r"\d+", name))
        near = [numbered.get((at, numbers), []) for at in (folder, folder.rpartition("/")[0])]
        others = (o for own in near if len(own) <= _MOST_VERSIONS for o in own if o != stem)
        if _PHOTOS.search(folder):
            others = (other for other in others if other.rpartition("/")[0] == folder)
        return next(others, None)

    families = defaultdict(list)
    for stem, namesakes in stems.items():
        shorter, ending = _without_ending(stem)
        for image in namesakes:
            if word := words[stem]:
                photo = plain.get(stem.rpartition("/")[2]) or plain.get(shorter.rpartition("/")[2])
                is_sure = bool(photo) or not _AMBIGUOUS.search(stem)
                mark, suspect = word, _Suspect(image, photo or any_photo, is_sure, "mask" in word)
            elif others := [other for other in namesakes if other is not image]:
                mark, suspect = "", _Suspect(image, others[0], has_telling_name=True)
            elif shorter in stems:
                mark, suspect = ending, _Suspect(image, stems[shorter][0], has_telling_name=True)
            elif (other := by_number(stem)) and not any(
                map(wanted.has, _words(stem) - _words(other))
            ):
                mark = " ".join(sorted(_words(stem) - _words(other))) + "/"
                suspect = _Suspect(image, stems[other][0], has_telling_name=False)
            else:
                continue
            families[mark, image.suffix].append(suspect)
    return list(families.values())


def _without_classes(stem: str, wanted: Wanted) -> str:
    return "/".join(part for part in stem.split("/") if not wanted.has(part))


def _words(path: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", path))


def _without_ending(stem: str) -> tuple[str, str]:
    ending = re.search(r"[ ._-]([a-z]+)\d*$", stem)
    return (stem[: ending.start()], ending[1]) if ending else ("/", "")


def _flat_ground(file: ImageFile) -> Literal["black", "other"] | None:
    """The background, if the image is a few even patches. JPEG disturbs only their edges."""
    try:
        picture = decode(file.read())
    except ImageError:
        return None
    pixels = np.atleast_3d(
        np.asarray(picture.convert("RGB")) if isinstance(picture, Image.Image) else picture.values
    )
    steps = [max(1, side // _SIDE) for side in pixels.shape[:2]]
    pixels = pixels[:: steps[0], :: steps[1]]
    values = pixels @ 256.0 ** np.arange(pixels.shape[2])
    counts = np.sort(np.unique(values, return_counts=True)[1])
    is_even = (values[:, 1:] == values[:, :-1]).sum() >= 0.6 * values[:, 1:].size
    if not is_even or counts[-16:].sum() < 0.85 * values.size:
        return None
    return "black" if (pixels.max(axis=2) < _BLACK).mean() >= 0.25 else "other"
