"""Frozen features on disk, by the content of each image, for later searches and after a kill."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bitnas.storage import digest, write_whole

FORMAT_FOLDER = "v1"

Features = NDArray[np.float16]


class FeatureCache:
    """One folder of files, each with the features of a few images. Searches may share it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places: dict[str, tuple[Path, int]] = {}
        for file in sorted(folder.glob("*.safetensors")):
            try:
                with safe_open(file, "numpy") as opened:
                    self._note(file, json.loads(opened.metadata()["images"]))
            except (SafetensorError, OSError, ValueError, KeyError, TypeError):
                file.unlink(missing_ok=True)  # Its images are computed again.

    def __contains__(self, image: str) -> bool:
        return image in self._places

    def add(self, images: list[str], features: Features) -> None:
        file = self._folder / f"{digest(*images)}.safetensors"
        write_whole(file, save({"features": features}, {"images": json.dumps(images)}))
        self._note(file, images)

    def read(self, images: list[str], width: int) -> Features:
        by_file: dict[Path, list[tuple[int, int]]] = {}
        for row, image in enumerate(images):
            file, place = self._places[image]
            by_file.setdefault(file, []).append((row, place))
        features = np.empty((len(images), width), np.float16)
        for file, pairs in by_file.items():
            rows, places = map(list, zip(*pairs, strict=True))
            with safe_open(file, "numpy") as opened:
                features[rows] = opened.get_tensor("features")[places]
        return features

    def _note(self, file: Path, images: list[str]) -> None:
        self._places |= {image: (file, place) for place, image in enumerate(images)}
