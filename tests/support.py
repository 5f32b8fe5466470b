"""Small tools that many tests share."""

import socket
import subprocess
import sys

import numpy as np

BITNAS = [sys.executable, "-m", "bitnas"]


def run_bitnas(*arguments, cwd, expect=0, env=None):
    """Run the real command line, and check its exit status."""
    done = subprocess.run(
        [*BITNAS, *map(str, arguments)], cwd=cwd, env=env, capture_output=True, text=True
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def draw_images(labels, size=16, seed=0):
    """Noise images, [N, size, size] uint8, in which the positives hold a bright square."""
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 140, (len(labels), size, size), dtype=np.uint8)
    side = size // 3
    for index in np.flatnonzero(labels):
        top, left = rng.integers(1, size - side, 2)
        images[index, top : top + side, left : left + side] += 110
    return images


def write_class_folders(folder, per_class=30, size=16, seed=0):
    """Write `draw_images` to folder/negative and folder/positive."""
    from PIL import Image  # The GPU checks use this module on hosts that may lack Pillow.

    labels = np.arange(2 * per_class) % 2
    for index, image in enumerate(draw_images(labels, size, seed)):
        path = folder / ("negative", "positive")[labels[index]] / f"s{seed}_{index:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder
