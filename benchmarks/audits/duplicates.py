"""What the search for copies ties together in real collections, and which planted copies it finds.

BITNAS_DATA=... python -m benchmarks.audits.duplicates [tuning] [held-out] [real] [scale]
"""

import csv
import io
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

from PIL import Image, ImageEnhance

from benchmarks.speed.prepare import write_images
from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings

# The limits were chosen on the first collections, and only measured on the second.
TUNING = ("pneumonia_128", "trash", "marmot_table_patches", "marmot_formula_patches")
HELD_OUT = ("ants_bees", "skin_lesions", "cherry_leaves", "magnetic_tiles", "stenosis_antczak")
MOST_IMAGES = 1_000
PLANTED = 100
SEED = 2


def cropped(image, rng):
    left, top, right, bottom = (rng.uniform(0.02, 0.15) for _ in range(4))
    width, height = image.size
    box = left * width, top * height, (1 - right) * width, (1 - bottom) * height
    return image.resize(image.size, box=box)


def relit(image, rng):
    image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 1.3))
    return ImageEnhance.Contrast(image).enhance(rng.uniform(0.7, 1.3))


def shifted(image, rng):
    steps = [round(rng.choice((-1, 1)) * rng.uniform(0.03, 0.15) * side) for side in image.size]
    return image.rotate(0, translate=steps)


def window(image, start):
    return image.crop(
        (round(start * image.width), 0, round((start + 2 / 3) * image.width), image.height)
    )


# Each is then saved as a JPEG of quality 75 to 95.
ALTERATIONS = {
    "Resized by 0.5 to 1.5": lambda image, rng: image.resize(
        [max(1, round(side * scale)) for scale in [rng.uniform(0.5, 1.5)] for side in image.size]
    ),
    "Mirrored or quarter-turned": lambda image, rng: image.transpose(rng.randrange(7)),
    "Turned by 5 to 30 degrees": lambda image, rng: image.rotate(
        rng.choice((-1, 1)) * rng.uniform(5, 30), Image.Resampling.BILINEAR
    ),
    "Cropped by up to 15% a side": cropped,
    "Shifted by up to 15%": shifted,
    "Re-lit": relit,
    "Mirrored, cropped and re-lit": lambda image, rng: relit(cropped(image.transpose(0), rng), rng),
    "Windows that overlap by half": lambda image, rng: window(image, 1 / 3),
}


def read(archive):
    with zipfile.ZipFile(Path(os.environ["BITNAS_DATA"]) / f"{archive}.zip") as files:
        names = [n for n in sorted(files.namelist()) if n.lower().endswith(("png", "jpg", "jpeg"))]
        return {name: content for content, name in {files.read(n): n for n in names}.items()}


def encoded(image, file_format, **options):
    saved = io.BytesIO()
    image.save(saved, file_format, **options)
    return saved.getvalue()


def groups_of(files, state):
    """The group of each file, by its key. The files get names and labels that tell nothing."""
    keys = random.Random(0).sample(list(files), len(files))
    with tempfile.TemporaryDirectory() as folder:
        for number, key in enumerate(keys):
            path = Path(folder, ("no", "yes")[number % 2], f"{number}.jpg")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(files[key])
        settings = DataSettings(test_fraction=0, image_size=8)
        part = prepare(Path(folder), settings, state=state, name=None).development
    return {keys[int(Path(n).stem)]: g for n, g in zip(part.names, part.groups, strict=True)}


def pairs_in(groups):
    members = defaultdict(list)
    for name, group in sorted(groups.items()):
        members[group].append(name)
    return {pair for names in members.values() for pair in combinations(names, 2)}


def planted(archives, state):
    """Each round gives every image one copy, until each kind has had its number."""
    for archive in archives:
        rng, files, found = random.Random(SEED), read(archive), Counter()
        titles = list(ALTERATIONS) * PLANTED
        while titles:
            names = rng.sample(list(files), min(len(files), MOST_IMAGES))
            kinds = dict(zip(names, titles, strict=False))
            more, titles = {name: files[name] for name in names}, titles[len(kinds) :]
            for name, title in kinds.items():
                image = Image.open(io.BytesIO(files[name])).convert("RGB")
                copy = ALTERATIONS[title](image, rng)
                more[name, "copy"] = encoded(copy, "JPEG", quality=rng.randint(75, 95))
                if title.startswith("Windows"):
                    more[name] = encoded(window(image, 0), "PNG", compress_level=1)
            groups = groups_of(more, state)
            found.update(kinds[name] for name in kinds if groups[name] == groups[name, "copy"])
        print(archive)
        for title in ALTERATIONS:
            print(f"  {title}: {found[title]} of {PLANTED}", flush=True)


def same_subject(archive, names):
    """The pairs that the names or the benchmark's split put in one group."""
    if archive == "cherry_leaves":
        return pairs_in({name: Path(name).name[:36] for name in names})
    table = Path(os.environ["BITNAS_DATA"], "splits", f"{archive}.csv")
    rows = csv.DictReader(table.read_text().splitlines()) if table.exists() else []
    return pairs_in({row["image"]: row["group"] for row in rows if row.get("group")})


def real(state):
    for archive in TUNING + HELD_OUT:
        files, cpu = read(archive), time.process_time()
        tied, known = pairs_in(groups_of(files, state)), same_subject(archive, files)
        print(f"{archive}: {time.process_time() - cpu:.1f} s CPU")
        others = {name for pair in tied - known for name in pair}
        print(f"  {len(others)} of {len(files):,} images tied to one of no known group")
        if known:
            found, images = ({n for pair in pairs for n in pair} for pairs in (tied & known, known))
            print(f"  of one subject: {len(tied & known):,} of {len(known):,} pairs,", end=" ")
            print(f"{len(found):,} of {len(images):,} images")
        for pair in sorted(tied - known)[:5]:
            print("   ", *pair, flush=True)


def scale(folder):
    """`inspect` from nothing, in a process of its own."""
    for start, count in ((0, 5_000), (5_000, 20_000)):
        write_images(folder / "data", range(start, count), (256, 256), "RGB", ".jpg")
        (project := folder / str(count)).mkdir()
        wall, cpu = time.perf_counter(), sum(os.times()[2:4])
        command = [sys.executable, "-m", "bitnas", "inspect", "../data"]
        subprocess.run(command, cwd=project, check=True, capture_output=True)
        wall, cpu = time.perf_counter() - wall, sum(os.times()[2:4]) - cpu
        print(f"{count:,} JPEGs of 256 x 256: {wall:.1f} s wall, {cpu:.1f} s CPU", flush=True)


if __name__ == "__main__":
    parts = {
        "tuning": lambda state: planted(TUNING, state),
        "held-out": lambda state: planted(HELD_OUT, state),
        "real": real,
        "scale": scale,
    }
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
