"""Everything the page of a search shows, as the coordinator hands it over."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitnas.model.metrics import Evaluation


@dataclass
class TrialPoint:
    number: int
    f1: float  # on validation images; ignored if the trial failed
    parameters: int
    flops: int
    outcome: str  # trained, cached, stopped early or failed
    bits: dict[str, int]


@dataclass
class DrawnLayer:
    kind: str  # input, convolution, pool, dropout, head, dense or output
    label: str  # such as "3x3, 32"
    shape: tuple[int, ...]  # of its output: (channels, height, width) or (units,)


@dataclass
class Mistake:
    name: str
    image: NDArray[np.uint8]  # [H, W, C]
    attention: NDArray[np.float32]  # Grad-CAM from 0 to 1, at any resolution
    label: int
    probability: float


@dataclass
class SearchSummary:
    name: str
    version: int
    classes: tuple[str, str]  # negative, positive
    threshold: float
    evaluation: Evaluation | None  # None with no test split
    labels: NDArray[np.uint8]  # of the test images, or else out of fold
    probabilities: NDArray[np.float32]
    trials: list[TrialPoint]
    winner: int  # a trial's number
    layers: list[DrawnLayer]
    design: dict[str, object]  # the winner's decoded fields
    members: int
    parameters: int  # of the whole model, like flops
    flops: int
    bit_probabilities: list[dict[str, float]]  # one a generation
    mistakes: list[Mistake]  # worst first; empty keeps every image and file name off the page
    audit: list[str]
    recipe: dict[str, str]  # command, seed, digests, versions
