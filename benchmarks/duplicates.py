"""What the duplicate search merges in real collections, and how many planted copies it misses.

BITNAS_DATA=... python -m benchmarks.duplicates
"""

import io
import os
import random
import tempfile
from pathlib import Path

from PIL import Image

from bitnas.data.cache.scan import decode_all, survey
from bitnas.data.cache.store import open_cache
from bitnas.data.copies.groups import connect
from bitnas.data.copies.search import near_copies
from bitnas.data.sources.files import ImageFile, list_images
from bitnas.images.preprocessing import Preprocessing

ARCHIVES = ("pneumonia_128", "marmot_table_patches", "marmot_formula_patches", "stenosis_antczak")
PLANTED = 100
Filter = Image.Resampling

# The scale, the filter, the format and its quality.
COPIES = {
    "JPEG 90": (1, None, "JPEG", 90),
    "JPEG 75": (1, None, "JPEG", 75),
    "JPEG 50": (1, None, "JPEG", 50),
    "WebP 80": (1, None, "WEBP", 80),
    "half size": (0.5, Filter.BICUBIC, "PNG", None),
    "double size": (2, Filter.BILINEAR, "PNG", None),
    "3/4 size, JPEG 75": (0.75, Filter.LANCZOS, "JPEG", 75),
    "3/4 size, nearest neighbour": (0.75, Filter.NEAREST, "PNG", None),
}


def copy_of(file, scale, resampling, file_format, quality):
    image = Image.open(io.BytesIO(file.read()))
    image = image.resize([max(1, round(side * scale)) for side in image.size], resampling)
    saved = io.BytesIO()
    image.save(saved, file_format, quality=quality)
    return ImageFile("copy", lambda: io.BytesIO(saved.getvalue()))


def measure(files, cache):
    def decode(files):
        return decode_all(survey(files, cache), Preprocessing(8, 8, 1), cache)

    originals = decode(files)
    names = {image.image_id: file.name for image, file in zip(originals, files, strict=True)}
    pairs, look_alikes = near_copies(originals, [False] * len(files), cache)
    merged = sorted({tuple(sorted(names[image_id] for image_id in pair)) for pair in pairs})
    print(f"  {len(names):,} distinct, {len(merged)} pairs merged, {len(look_alikes)} look-alikes")
    for pair in merged:
        print("   ", *pair)

    chosen = random.Random(0).sample(range(len(files)), PLANTED)
    for title, recipe in COPIES.items():
        images = originals + decode([copy_of(files[index], *recipe) for index in chosen])
        pairs, _ = near_copies(images, [False] * len(images), cache)
        groups = connect([[image.image_id] for image in images] + pairs)
        found = (groups[chosen] == groups[len(files) : len(images)]).sum()
        print(f"  {title}: found {found} of {PLANTED}", flush=True)


if __name__ == "__main__":
    for archive in ARCHIVES:
        print(archive)
        with tempfile.TemporaryDirectory() as state, open_cache(Path(state)) as cache:
            measure(list_images(Path(os.environ["BITNAS_DATA"]) / f"{archive}.zip"), cache)
