"""Reads every image once: first the headers, then the pixels, both through the cache."""

import json
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import PIL
from PIL import Image

from bitnas.data.cache.fingerprint import (
    fingerprint,
    pack,
    unpack,
    wave_signs,
    without_false_colour,
)
from bitnas.data.cache.processes import map_in_processes
from bitnas.data.cache.sketch import Sketch, one_thread_each, sketch
from bitnas.data.cache.store import Cache
from bitnas.data.sources.files import ImageFile
from bitnas.images.decoding import Header, decode, is_lossy, read_header
from bitnas.images.picture import DECODING, DeepPicture, ImageError
from bitnas.images.preprocessing import Preprocessing, stretch, to_eight_bits, with_channels
from bitnas.storage import digest, locked, replacing
from bitnas.threads import map_in_threads

Entries = dict[str, bytes]

_SKETCH_VERSION = "1"  # Raise this whenever sketches or fingerprints change.
_BATCH = 256
MANY_IMAGES, _SMALL_PIXELS = 5000, 2**17
_PIXELS_A_ROUND, _IMAGES_A_ROUND = 2**25, 1024
_COMMIT_BYTES = 32 * 2**20  # Each commit rewrites much of the index, so they are few.


@dataclass(frozen=True)
class Surveyed:
    file: ImageFile
    content_hash: str
    header: Header


_Decoding = tuple[Surveyed, str, bytes | None]  # with its key, and what is known of it


@dataclass(frozen=True)
class Decoded:
    key: str  # of its pixels in the cache
    image_id: str
    pixels_hash: str
    has_colour: bool
    is_lossy: bool
    outline: str  # hex
    wave_signs: str = ""  # hex

    @property
    def picture_key(self) -> str:
        """Of what is cached about it whatever the stored size: its thumbnail and sketch."""
        return self.key.rpartition(":")[0]


def survey(
    files: Sequence[ImageFile], cache: Cache, decoding: int = DECODING
) -> list[Surveyed | ImageError]:
    def work(file: ImageFile) -> tuple[bytes, Entries]:
        content = file.read()
        return json.dumps([digest(content), vars(read_header(content, decoding))]).encode(), {}

    def parse(file: ImageFile, record: bytes) -> Surveyed:
        content_hash, header = json.loads(record)
        return Surveyed(file, content_hash, Header(**header))

    keys = [file.stamp and f"{file.stamp}:{decoding}" for file in files]
    records = _cached(work, files, keys, cache, map_in_threads)
    return [
        record if isinstance(record, ImageError) else parse(file, record)
        for file, record in zip(files, records, strict=True)
    ]


def decode_all(
    images: Sequence[Surveyed], rule: Preprocessing, cache: Cache
) -> list[Decoded | ImageError]:
    """Put each image in the cache at the rule's size."""
    sizeless = replace(rule, height=0, width=0, channels=0)
    deep, plain = (
        digest(PIL.__version__, _SKETCH_VERSION, repr(vars(each)))[:12]
        for each in (sizeless, Preprocessing(0, 0, 0, decoding=rule.decoding))
    )
    pictures = [f"{i.content_hash}:{deep if i.header.extremes else plain}" for i in images]
    keys = [f"{picture}:{rule.width}x{rule.height}" for picture in pictures]
    jobs = list(zip(images, keys, map(cache.get(pictures).get, pictures), strict=True))
    with one_thread_each():
        records = _cached(partial(_decode, rule), jobs, keys, cache, _share_out_decoding)
    return [
        record if isinstance(record, ImageError) else Decoded(key, **json.loads(record))
        for key, record in zip(keys, records, strict=True)
    ]


def thumbnails(images: Sequence[Decoded], cache: Cache) -> list[Image.Image]:
    return _pictures([f"{image.picture_key}:thumbnail" for image in images], cache)


def sketches(images: Sequence[Decoded], cache: Cache) -> dict[str, Sketch]:
    """Those that the images have, by ID and in its order, so that names change nothing."""
    keys = dict(sorted((image.image_id, f"{image.picture_key}:sketch") for image in images))
    stored = cache.get(keys.values())
    return {image: Sketch.unpack(stored[key]) for image, key in keys.items() if key in stored}


def pictures(images: Sequence[Decoded], cache: Cache) -> list[Image.Image]:
    return _pictures([f"{image.key}:pixels" for image in images], cache)


def write_array(images: Sequence[Decoded], rule: Preprocessing, cache: Cache) -> Path:
    """The images as one .npy, named by its content."""
    shape = (len(images), rule.height, rule.width, rule.channels)
    path = cache.folder / f"{digest(repr(shape), *(image.pixels_hash for image in images))}.npy"
    with locked(path):
        try:
            np.load(path, mmap_mode="r")
        except (FileNotFoundError, ValueError, EOFError):  # Not written yet, or damaged since.
            with replacing(path) as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for start in range(0, len(images), _BATCH):
                    for picture in pictures(images[start : start + _BATCH], cache):
                        file.write(with_channels(picture, rule.channels).tobytes())
    return path


def _pictures(keys: list[str], cache: Cache) -> list[Image.Image]:
    stored = cache.get(keys)
    return [unpack(stored[key]) for key in keys]


def _decode(rule: Preprocessing, job: _Decoding) -> tuple[bytes, Entries]:
    image, key, known = job
    content = image.file.read()
    if digest(content) != image.content_hash:
        raise ImageError("changed while it was being read")
    picture = decode(content, rule.decoding)
    full = to_eight_bits(picture, rule)
    stretched, has_colour = without_false_colour(stretch(full, rule))
    pixels = pack(stretched)
    entries = {f"{key}:pixels": pixels}
    if known is None:
        image_id, thumbnail, outline = fingerprint(full)
        if isinstance(picture, DeepPicture) and not picture.stated_range:
            image_id = digest(picture.values.astype("<f4").tobytes())  # whatever the rule
        facts = {"image_id": image_id, "is_lossy": is_lossy(content), "outline": outline.hex()}
        known = json.dumps(facts | {"wave_signs": wave_signs(thumbnail).hex()}).encode()
        picture_key = key.rpartition(":")[0]
        entries |= {picture_key: known, f"{picture_key}:thumbnail": pack(thumbnail)}
        if drawn := sketch(full, thumbnail):
            entries[f"{picture_key}:sketch"] = drawn.pack()
    record = json.loads(known) | {"pixels_hash": digest(pixels), "has_colour": has_colour}
    return json.dumps(record).encode(), entries


def _share_out_decoding[Result](
    work: Callable[[_Decoding], Result], jobs: Sequence[_Decoding]
) -> Generator[Result, None, None]:
    """Large images are decoded outside the GIL, so threads will do. Small ones mostly hold it."""
    largest = max((image.header.width * image.header.height for image, *_ in jobs), default=0)
    if len(jobs) < MANY_IMAGES or largest > _SMALL_PIXELS:
        return map_in_threads(work, jobs)
    portable = ((replace(it, file=it.file.portable()), key, known) for it, key, known in jobs)
    return map_in_processes(work, portable, min(_PIXELS_A_ROUND // largest, _IMAGES_A_ROUND))


def _attempt[Item](
    work: Callable[[Item], tuple[bytes, Entries]], item: Item
) -> tuple[bytes | ImageError, Entries]:
    try:
        return work(item)
    except ImageError as error:
        return ImageError(str(error)), {}  # The traceback would keep the image alive.


def _cached[Item](
    work: Callable[[Item], tuple[bytes, Entries]],
    items: Sequence[Item],
    keys: Sequence[str | None],
    cache: Cache,
    share_out: Callable[..., Generator[tuple[bytes | ImageError, Entries], None, None]],
) -> list[bytes | ImageError]:
    """Each item's record. `work` makes the missing ones, with any entries to store beside them."""
    known = cache.get(filter(None, keys))
    records: dict[int, bytes | ImageError]
    records = {index: known[key] for index, key in enumerate(keys) if key and key in known}
    missing = [index for index in range(len(items)) if index not in records]
    unsaved: Entries = {}
    unsaved_bytes = 0
    with closing(share_out(partial(_attempt, work), [items[i] for i in missing])) as results:
        for index, (record, entries) in zip(missing, results, strict=True):
            records[index] = record
            if (key := keys[index]) and isinstance(record, bytes):
                unsaved |= {key: record, **entries}
                unsaved_bytes += sum(map(len, entries.values()))
            if unsaved_bytes > _COMMIT_BYTES:
                cache.put(unsaved)
                unsaved, unsaved_bytes = {}, 0
    cache.put(unsaved)
    return [records[index] for index in range(len(items))]
