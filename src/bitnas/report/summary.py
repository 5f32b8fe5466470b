"""Everything the page of a search shows, as the engine hands it over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bitnas.model.metrics import Evaluation
from bitnas.model.task import Task


@dataclass
class TrialPoint:
    number: int
    f1: float  # on validation images; ignored if the trial failed
    parameters: int
    outcome: str  # trained, cached, stopped early or failed
    family: str
    latency_ms: float | None = None


@dataclass
class DrawnLayer:
    kind: str  # such as input, convolution, pool, dropout, head, dense or output
    label: str  # such as "3x3, 32"
    shape: tuple[int, ...]  # of its output: (channels, height, width) or (units,)


@dataclass
class Weights:
    """Where a pretrained network came from."""

    name: str
    revision: str | None
    licence: str | None


@dataclass
class Network:
    """One member of the shipped model."""

    trial: TrialPoint
    layers: list[DrawnLayer]
    fields: Mapping[str, object]  # its decoded bits
    weights: Weights | None = None


@dataclass
class OperatingPoint:
    """What the threshold for a required recall does to the validation images."""

    required: float | None  # None for the model's own threshold
    assured: bool
    threshold: float
    recall: float
    false_alarms: float  # the share of negatives that are flagged
    precision: float


@dataclass
class Pictures:
    """The images behind a summary's `labels`, which are `images[rows]`."""

    images: NDArray[np.uint8]  # [N, H, W, C]
    names: Sequence[str]
    rows: NDArray[np.intp]
    # Heat maps from 0 to 1, at any resolution, by position in `labels`.
    attention: Mapping[int, NDArray[np.float32]] = field(default_factory=dict)


@dataclass
class SearchSummary:
    name: str
    version: int
    classes: tuple[str, ...]  # of two: negative, positive
    threshold: float
    evaluation: Evaluation | None  # None with no test split
    labels: NDArray[np.int64]  # of the test images, or else out of fold
    probabilities: NDArray[np.float32]
    pictures: Pictures | None  # None keeps every image and file name off the page
    warnings: list[str]
    remarks: list[str]
    operating_points: list[OperatingPoint]
    trials: list[TrialPoint]
    best_so_far: list[float]
    validation_images: int  # those that the shipped networks were scored on
    training_images: int
    networks: list[Network]  # the winner first
    parameters: int  # of the whole model, like flops
    flops: int
    bits: dict[str, int]  # the winner's
    bit_probabilities: list[dict[str, float]]  # one a generation
    audit: list[str]
    recipe: dict[str, str]  # command, seed, digests, versions
    latency_ms: float | None = None  # measured, of the whole model

    @property
    def task(self) -> Task:
        return Task(self.classes)

    @cached_property
    def called(self) -> NDArray[np.int64]:
        return self.task.decide(self.probabilities, self.threshold)

    @cached_property
    def mistakes(self) -> list[int]:
        """Positions in `labels`, from the most confidently wrong."""
        wrong = np.flatnonzero(self.called != self.labels)
        sureness = self.task.by_class(self.probabilities)[wrong, self.called[wrong]]
        ordered: list[int] = wrong[np.argsort(-sureness, kind="stable")].tolist()
        return ordered
