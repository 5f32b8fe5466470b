"""Segmentation masks among the photos: their paths single them out, and their pixels confirm it."""

import re
from collections import defaultdict

import numpy as np
from PIL import Image

from bitnas.data.sources.files import ImageFile
from bitnas.images.decoding import decode
from bitnas.images.picture import ImageError

_WORD = re.compile(
    r"(?<![a-z])(?:[a-z]*masks?|gt|ground.?truths?|seg|segs|segmentations?[a-z]*|labels?|label.?ids"
    r"|annotations?|annots?|anno|trimaps?|manual\d?)(?![a-z])"
)
_SAMPLED = 8  # of each family, so that unchanged data is still little more than listed
_SIDE = 64


def find_masks(images: list[ImageFile]) -> set[str]:
    """Files are judged by families: one suffix, and one word or ending to a photo's name."""
    stems = defaultdict(list)
    for image in images:
        stems[image.name.lower().rpartition(".")[0]].append(image)
    families: dict[tuple[str, str], list[tuple[ImageFile, ImageFile | None]]] = defaultdict(list)
    words = {stem: " ".join(_WORD.findall(stem)) for stem in stems}
    plain = next((stems[stem][0] for stem, word in words.items() if not word), None)
    for stem, namesakes in stems.items():
        shorter, mark = _without_ending(stem)
        for image in namesakes:
            partners = [other for other in namesakes if other is not image] or stems.get(shorter)
            if word := words[stem]:  # Among drawings, a word such as "label" proves nothing.
                families[word, image.suffix].append((image, None if "mask" in word else plain))
            elif partners:
                ending = "" if len(namesakes) > 1 else mark
                families[ending, image.suffix].append((image, partners[0]))
    masks = set()
    for members in families.values():
        sampled = members[:: -(-len(members) // _SAMPLED)]
        votes = [_is_flat(image) and not (photo and _is_flat(photo)) for image, photo in sampled]
        if sum(votes) >= 0.75 * len(votes):
            masks |= {image.name for image, _ in members}
    return masks if len(masks) < len(images) else set()


def _without_ending(stem: str) -> tuple[str, str]:
    ending = re.search(r"[ ._-]([a-z]+)\d*$", stem)
    return (stem[: ending.start()], ending[1]) if ending else ("/", "")


def _is_flat(file: ImageFile) -> bool:
    """Whether the image is a few even patches. JPEG and smoothing disturb only their edges."""
    try:
        picture = decode(file.read())
    except ImageError:
        return False
    pixels = np.atleast_3d(
        np.asarray(picture.convert("RGB")) if isinstance(picture, Image.Image) else picture.values
    )
    steps = [max(1, side // _SIDE) for side in pixels.shape[:2]]
    values = pixels[:: steps[0], :: steps[1]] @ 256.0 ** np.arange(pixels.shape[2])
    counts = np.sort(np.unique(values, return_counts=True)[1])
    is_even = (values[:, 1:] == values[:, :-1]).sum() >= 0.6 * values[:, 1:].size
    return bool(is_even and counts[-16:].sum() >= 0.85 * values.size)
