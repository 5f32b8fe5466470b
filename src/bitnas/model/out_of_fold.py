"""A model's probabilities for its own training images, each from networks that had not seen it."""

from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from bitnas.errors import DamagedFile, UserError
from bitnas.storage import digest

OUT_OF_FOLD_FILE = "out_of_fold.npz"
FORMAT_VERSION = 1
_TEXTS = ("classes", "image_ids", "names")
_PRIVATE = ("source", "reading")
_NUMBERS = ("labels", "groups", "probabilities", "strangeness")


def named_copy(state: Path, registered: bytes) -> Path:
    """File names stay in the project: a registered model may be on a server, or be handed on."""
    return state / "out_of_fold" / f"{digest(registered)}.npz"


@dataclass(frozen=True)
class OutOfFold:
    """One row an image. A search that had time for only some folds has only their images."""

    classes: list[str]
    image_ids: list[str]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    probabilities: NDArray[np.float32]  # calibrated; see `Task` for the shape
    strangeness: NDArray[np.float32]  # over 1 is unfamiliar; NaN where it was not computed
    names: list[str]  # empty in the copy that is registered
    source: str = ""  # the data that was searched; likewise
    reading: str = (
        ""  # JSON: its absolute path and the search's options, if it is on disk; likewise
    )

    def anonymous(self) -> Self:
        return replace(self, names=[], source="", reading="")

    def to_bytes(self) -> bytes:
        texts = {key: np.array(getattr(self, key), str) for key in (*_TEXTS, *_PRIVATE)}
        numbers = {key: getattr(self, key) for key in _NUMBERS}
        buffer = BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, format=FORMAT_VERSION, **texts, **numbers)
        return buffer.getvalue()

    @classmethod
    def parse(cls, content: bytes, title: str, fix: str = "Restore it, or search again.") -> Self:
        """`title` names the file in a message, and `fix` says what to do about damage."""
        try:
            with np.load(BytesIO(content), allow_pickle=False) as file:
                if file["format"] > FORMAT_VERSION:
                    raise UserError(f"{title} was written by a newer bitnas. Upgrade bitnas.")
                texts = {key: file[key].tolist() for key in (*_TEXTS, *_PRIVATE) if key in file}
                return cls(**texts, **{key: file[key] for key in _NUMBERS})
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
            raise DamagedFile(title, fix) from None
