"""What a search needs of any family of networks, and of any one design."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

if TYPE_CHECKING:
    from bitnas.space.encoding import Space


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


class Signature(NamedTuple):
    """What every network of a search takes and gives. Each resizes the stored image itself."""

    image: Shape
    outputs: int = 1

    @classmethod
    def of(cls, batch: Sequence[int], outputs: int = 1) -> "Signature":
        """For an NHWC array of this shape."""
        _, height, width, channels = batch
        return cls(Shape(channels, height, width), outputs)


class View(NamedTuple):
    """Some of a network's pooled features, by which unfamiliar images can be told."""

    columns: list[int]
    direction_only: bool = False  # Each image's are scaled to length 1.


class Cost(NamedTuple):
    parameters: float = math.inf
    flops: float = math.inf  # to predict one image, counting a multiply-add as two
    seconds: float = math.inf  # to train on one image once, by a model of one laptop core
    latency: float = math.inf  # milliseconds to predict one image on one thread, by such a model

    def within(self, limit: "Cost") -> bool:
        return all(mine <= most for mine, most in zip(self, limit, strict=True))

    def less(self, spent: "Cost") -> "Cost":
        return Cost(*(most - part for most, part in zip(self, spent, strict=True)))


@dataclass(frozen=True)
class Source:
    """Where the weights that a design starts from were published."""

    name: str  # on the Hugging Face hub, or of a user's file
    revision: str
    licence: str


@dataclass(frozen=True)
class Design(ABC):
    """A decoded bit string: one network and the way it is trained."""

    family: ClassVar[str]

    @property
    def source(self) -> Source | None:
        return None

    @property
    def unchanged_parameters(self) -> int:
        """How many of its source's it ships as they are."""
        return 0

    @property
    def trains(self) -> bool:
        """Whether it takes gradient steps. If not, it is a `Headed` design with a frozen body."""
        return True

    @abstractmethod
    def cost(self, signature: Signature) -> Cost: ...

    @abstractmethod
    def epochs(self, images: int) -> float:
        """The length of a full training."""

    @abstractmethod
    def key(self, signature: Signature, epochs: float) -> str:
        """Names the training: designs that differ only in what has no effect share a key."""

    @abstractmethod
    def smaller(self, keep_resolution: bool) -> Iterator[Self]:
        """Each way to make the design one step cheaper."""

    @abstractmethod
    def with_length(self, length: float) -> Self:
        """The design, trained for so many times an ordinary training."""

    @abstractmethod
    def drawn(self, signature: Signature) -> list[tuple[str, str, tuple[int, ...]]]:
        """The kind, label and output shape of each layer."""

    def fields(self) -> dict[str, str | int | float | bool]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Headed(Design):
    """A linear head on a network that is trained already, so its features can be computed once."""

    @abstractmethod
    def frozen(self) -> Self:
        """The design with only its head learning."""

    @abstractmethod
    def extractor(self, signature: Signature) -> Self:
        """The frozen design whose features hold this one's. Equal for all that can share them."""

    @abstractmethod
    def features_key(self, signature: Signature) -> str:
        """Equal for extractors whose features are the same, as far as both have columns."""

    @abstractmethod
    def blocks(self) -> list[tuple[slice, float]]:
        """Each group of its extractor's features that feeds the head, and how much it counts."""

    @abstractmethod
    def telling(self) -> list[View]:
        """Of the features that the head reads."""

    @abstractmethod
    def on(self, extractor: Self) -> Self:
        """The same head, on other features."""

    @abstractmethod
    def tapped_like(self, other: Self) -> Self:
        """The design, cut and read where `other` is."""

    @abstractmethod
    def neighbours(self) -> Iterator[Self]:
        """What else to extract if this design's features do well, the likeliest to pay first."""

    @abstractmethod
    def lighter(self) -> Self:
        """The design with fewer of its layers learning, if some still can."""

    @abstractmethod
    def coarser(self) -> Iterator[Self]:
        """This design, and then the same on ever fewer pixels."""

    @abstractmethod
    def suited(self, signature: Signature) -> Self:
        """The design, asking no more of the images than they have."""


@dataclass(frozen=True)
class Family:
    name: str
    space: "Space"
    # Designs that do well on many kinds of image. A search tries them first.
    starts: tuple[Design, ...] = ()

    @property
    def headed(self) -> bool:
        return issubclass(self.space.design, Headed)


def total_cost(designs: Iterable[Design], signature: Signature) -> Cost:
    """A graph stores equal weights once, so members with one frozen backbone share it."""
    costs, shared = [Cost(0, 0, 0, 0)], defaultdict(list)
    for design in designs:
        costs.append(design.cost(signature))
        shared[design.source].append(design.unchanged_parameters)
    total = Cost(*map(sum, zip(*costs, strict=True)))
    repeated = sum(sum(counts) - max(counts) for counts in shared.values())
    return total._replace(parameters=total.parameters - repeated)


def shrink[D: "Design"](
    design: D, signature: Signature, limit: Cost, *, keep_resolution: bool
) -> D:
    """The design, cut down step by step until it is within the limit or can go no smaller."""

    def shares(candidate: D) -> list[float]:
        return [cost / most for cost, most in zip(candidate.cost(signature), limit, strict=True)]

    def excess(candidate: D) -> float:
        return math.prod(max(share, 1.0) for share in shares(candidate))

    if isinstance(design, Headed) and not keep_resolution:
        # A pretrained network loses less by fewer pixels than by fewer layers.
        design = shrink(design, signature, Cost(limit.parameters), keep_resolution=True)
        is_too_dear = design.cost(signature).seconds > limit.seconds
        options = list((design.lighter() if is_too_dear else design).coarser())
        design = next((each for each in options if excess(each) <= 1), options[-1])
    while (current := excess(design)) > 1:
        steps = design.smaller(keep_resolution)
        if not (smaller := [step for step in steps if excess(step) < current]):
            break
        # Of the steps that are enough, the one that gives up least.
        design = min(smaller, key=lambda step: (excess(step), -max(shares(step))))
    return design
