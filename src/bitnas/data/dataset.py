"""A prepared dataset: uint8 arrays on disk, with labels, groups and an account of how."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bitnas.data.audit import Audit
from bitnas.images.preprocessing import Preprocessing


@dataclass(frozen=True)
class Part:
    """The development or the test images, one row each."""

    path: Path  # the .npy that holds `images`, for workers to memory-map
    images: NDArray[np.uint8]  # [N, H, W, C]
    labels: NDArray[np.int64]  # indices into the dataset's `classes`; of two, 1 is positive
    kinds: NDArray[np.int64]  # indices into the dataset's `kinds`
    groups: NDArray[np.int64]  # duplicates and members of one group share a number
    validation: NDArray[np.bool_]  # the rows of the user's own validation split
    names: list[str]
    image_ids: list[str]  # hashes of the pictures, whatever their name or preprocessing
    wave_signs: list[str]  # from which `copies.fingerprints` recognises them in another size
    group_ids: list[list[str]]  # hashes of the names of each image's groups
    folds_by_kind: bool = True  # The first release spread only the classes over the folds.


@dataclass(frozen=True)
class Dataset:
    development: Part
    test: Part  # may be empty
    classes: tuple[str, ...]  # of two: negative, positive
    preprocessing: Preprocessing
    digest: str  # of pixels, labels, groups, split and classes; not of paths or times
    audit: Audit
    # By image id, for every image that was read and has a group: those dropped as leaks too.
    image_groups: dict[str, list[str]] = field(default_factory=dict)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The data's own labels. --positive and --negative merge several into one class."""
        return tuple(self.audit.classes)
