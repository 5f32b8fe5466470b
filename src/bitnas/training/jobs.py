"""What a worker is asked to train, and what it answers. Small, and free of torch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitnas.space import Design, Signature

Rows = NDArray[np.int64]
Weights = dict[str, NDArray[Any]]  # a torch state dict, as arrays


class Fold(NamedTuple):
    train: Rows
    validation: Rows


@dataclass(frozen=True)
class Job:
    """Train one design on each fold in turn."""

    design: Design
    signature: Signature
    labels: NDArray[Any]
    folds: tuple[Fold, ...]
    epochs: float
    seed: int
    # For all folds together. A training that runs late shortens its schedule to end on time.
    seconds: float | None = None
    # Give up if, part way through the first fold, the validation AUC is under this.
    least_auc: float | None = None
    # Networks this small gain little from more, and the result depends on the number.
    threads: int = 1
    loss: str = "binary"
    least_epochs: float = 0.0  # that are trained even if `seconds` run out
    base: str | None = None  # the file with the weights of the design's source
    groups: Rows | None = None  # of each image, for a head that is fitted before the training


@dataclass(frozen=True)
class Extraction:
    """Compute a frozen design's features for some images."""

    design: Design
    signature: Signature
    base: str
    rows: Rows


@dataclass(frozen=True)
class Extracted:
    features: NDArray[np.float16]  # [rows, features]
    seconds: float  # without building the network


@dataclass(frozen=True)
class Trained:
    rows: Rows  # the validation rows of the folds that were trained
    logits: NDArray[np.float32]
    loss_curve: list[float]  # the first fold's mean training loss, an epoch
    epochs: float  # done, a fold
    seconds: float
    early_auc: float | None  # at the point where `least_auc` applies
    stopped_early: bool
    weights: Weights  # the last fold's


@dataclass(frozen=True)
class Member:
    """One trained network of the shipped ensemble."""

    design: Design
    weights: Weights
    share: float = 1.0  # The model's logits are the sum of its members', each times its share.
    base: str | None = None  # as in `Job`; it holds the weights that `weights` leaves out


class TrainingFailed(Exception):
    """This job gave no result; others may."""


class Diverged(TrainingFailed):
    """The one failure that is the design's own, and leaves its worker sound."""
