"""scikit-learn's handwritten digits, made binary: the dataset that needs no network."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

_FULL_INK = 16


def write_digits(folder: Path) -> None:
    """Write the 1,797 digits of 8x8 pixels to folder/even and folder/odd."""
    digits = load_digits()
    images = np.rint(digits.images * (255 / _FULL_INK)).astype(np.uint8)
    class_folders = (folder / "even", folder / "odd")
    for class_folder in class_folders:
        class_folder.mkdir(parents=True, exist_ok=True)
    for index, (image, digit) in enumerate(zip(images, digits.target, strict=True)):
        # Stored uncompressed, so that the files' DVC hash does not depend on the zlib at hand.
        Image.fromarray(image).save(class_folders[digit % 2] / f"{index:04}_{digit}.bmp")
