"""Frozen features on disk, by the content of each image, for later searches and after a kill."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bitnas.images.preprocessing import Preprocessing
from bitnas.space import Headed, Signature
from bitnas.storage import digest, write_whole

_FORMAT_FOLDER = "v1"

Features = NDArray[np.float16]


def open_cache(
    folder: Path, extractor: Headed, signature: Signature, preprocessing: Preprocessing
) -> "FeatureCache":
    key = digest(extractor.features_key(signature), repr(preprocessing))
    return FeatureCache(folder / _FORMAT_FOLDER / key, extractor.blocks()[-1][0].stop)


class FeatureCache:
    """One folder of files, each with the features of a few images. Searches may share it.

    A deeper cut of a backbone only adds columns, so any file of at least `width` will do.
    """

    def __init__(self, folder: Path, width: int) -> None:
        self._folder, self._width = folder, width
        self._places: dict[str, tuple[Path, int]] = {}
        for file in sorted(folder.glob("*.safetensors")):
            try:
                with safe_open(file, "numpy") as opened:
                    if opened.get_slice("features").get_shape()[1] >= width:
                        self._note(file, json.loads(opened.metadata()["images"]))
            except (SafetensorError, OSError, ValueError, KeyError, TypeError):
                file.unlink(missing_ok=True)  # Its images are computed again.

    def __contains__(self, image: str) -> bool:
        return image in self._places

    def add(self, images: list[str], features: Features) -> None:
        file = self._folder / f"{digest(str(self._width), *images)}.safetensors"
        write_whole(file, save({"features": features}, {"images": json.dumps(images)}))
        self._note(file, images)

    def read(self, images: list[str]) -> Features:
        by_file: dict[Path, list[tuple[int, int]]] = {}
        for row, image in enumerate(images):
            file, place = self._places[image]
            by_file.setdefault(file, []).append((row, place))
        features = np.empty((len(images), self._width), np.float16)
        for file, pairs in by_file.items():
            rows, places = map(list, zip(*pairs, strict=True))
            with safe_open(file, "numpy") as opened:
                features[rows] = opened.get_tensor("features")[places, : self._width]
        return features

    def _note(self, file: Path, images: list[str]) -> None:
        self._places |= {image: (file, place) for place, image in enumerate(images)}
