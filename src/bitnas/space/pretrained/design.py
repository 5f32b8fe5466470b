"""One backbone, the features that its head reads, how much of it learns, and what that costs."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import ClassVar, Literal, NamedTuple, Self, get_args

from bitnas.space.family import Cost, Headed, Shape, Signature, Source, View
from bitnas.space.pretrained.backbones import MEASURED_SIDE, Backbone

RESOLUTIONS = (112, 160, 224, 336)
_CUT_DOWN_TO = (64, 80, 96, 112, 128, 160, 192, 224, 280, 336)
_MOST_ENLARGED = 1.35  # beyond 224 pixels
_TINY_SIDE, _MOST_FOR_TINY = 96, 160  # Enlarged further, such images scored worse.
_MOST_ASPECT = 4.0
_NEARLY_SQUARE = 1.15
_MAXIMA_WEIGHT = 0.4  # They find small defects, and are noisier than averages.
# torch against ONNX Runtime, and the backward pass against the forward one. Only the ratios
# matter much: a search measures its own pace.
_FORWARD, _BACKWARD = 1.6, 2.2
_SECONDS_AN_AUGMENTED_PIXEL = 4e-8
_MILLISECONDS_A_PIXEL = 2e-6
_IN_INTEGERS = 0.68  # of the time in floats, on a processor without VNNI


Pool = Literal["average", "max", "spread", "token"]
_STEADY = ("average", "token")


class Tap(NamedTuple):
    level: int  # 0 is the shallowest
    pool: Pool


@dataclass(frozen=True)
class PretrainedDesign(Headed):
    family: ClassVar[str] = "pretrained"

    backbone: Backbone
    resolution: int = 224  # the side of a square of as many pixels
    aspect: Literal["square", "kept"] = "kept"
    depth: int = 4  # the backbone is cut after so many of its levels
    levels: Literal["all", "deepest"] = "all"
    pools: Literal["all", "average"] = "all"
    tuning: Literal["none", "last", "all"] = "none"
    augmentation: Literal["shift", "mirror"] = "mirror"
    learning_rate: float = 1e-4
    length: float = 1.0

    @property
    def source(self) -> Source:
        return self.backbone.source

    @property
    def unchanged_parameters(self) -> int:
        return 0 if self.trains else self.backbone.parameters[self.cut - 1]

    @property
    def trains(self) -> bool:
        return self.tuning != "none"

    @property
    def integers(self) -> bool:
        return self.backbone.integers and not self.trains

    @property
    def cut(self) -> int:
        """How many levels are kept."""
        return min(self.depth, len(self.backbone.taps))

    @property
    def taps(self) -> list[Tap]:
        """What feeds the head."""
        return [
            tap
            for tap in self._all_taps()
            if tap.level == self.cut - 1 or (tap.level < self.cut and self.levels == "all")
            if tap.pool in _STEADY or self.pools == "all"
        ]

    @property
    def width(self) -> int:
        return sum(self.backbone.channels[tap.level] for tap in self.taps)

    @property
    def fixed_levels(self) -> int:
        """How many levels keep their weights."""
        return {"none": self.cut, "last": self.cut // 2, "all": 0}[self.tuning]

    def input(self, signature: Signature) -> Shape:
        image, multiple = signature.image, self.backbone.multiple
        aspect = min(max(image.width / image.height, 1 / _MOST_ASPECT), _MOST_ASPECT)
        stretch = math.sqrt(aspect) if self._keeps_aspect(signature) else 1.0
        sides = (self.resolution / stretch, self.resolution * stretch)
        return Shape(3, *(max(2, round(side / multiple)) * multiple for side in sides))

    def cost(self, signature: Signature) -> Cost:
        backbone, (_, height, width) = self.backbone, self.input(signature)
        scale = (height * width / MEASURED_SIDE**2) ** backbone.growth
        flops = [0.0, *(1e6 * scale * each for each in backbone.megaflops)]
        a_flop = backbone.milliseconds_a_gigaflop / 1e9 * (_IN_INTEGERS if self.integers else 1)
        pixels = math.prod(signature.image) + 3 * height * width
        latency = a_flop * flops[self.cut] + _MILLISECONDS_A_PIXEL * pixels
        backward = _BACKWARD * a_flop * (flops[self.cut] - flops[self.fixed_levels])
        seconds = latency / 1000
        if self.trains:
            seconds = _FORWARD * (latency + backward) / 1000
            seconds += _SECONDS_AN_AUGMENTED_PIXEL * height * width
        head = (self.width + 1) * signature.outputs
        return Cost(
            backbone.parameters[self.cut - 1] + head, flops[self.cut] + 2 * head, seconds, latency
        )

    def epochs(self, images: int) -> float:
        return self.length * min(30, 400 / math.sqrt(images))

    def key(self, signature: Signature, epochs: float) -> str:
        network = (self.backbone.model, self.source.revision, self.input(signature), self.taps)
        training = (self.tuning, self.augmentation, self.learning_rate, epochs)
        facts = network, training if self.trains else self.integers
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def smaller(self, keep_resolution: bool) -> Iterator[Self]:
        yield self.lighter()
        yield replace(self, depth=max(1, self.cut - 1))
        yield replace(self, pools="average")
        yield replace(self, levels="deepest")

    def lighter(self) -> Self:
        return replace(self, tuning="last") if self.tuning == "all" else self

    def coarser(self) -> Iterator[Self]:
        yield self
        multiple = self.backbone.multiple
        # Two resolutions can round to one input.
        by_cells = {round(each / multiple): each for each in reversed(_CUT_DOWN_TO)}
        own = round(self.resolution / multiple)
        yield from (replace(self, resolution=r) for cells, r in by_cells.items() if cells < own)

    def with_length(self, length: float) -> Self:
        return replace(self, length=min(length, 1.0))

    def drawn(self, signature: Signature) -> list[tuple[str, str, tuple[int, ...]]]:
        drawn: list[tuple[str, str, tuple[int, ...]]]
        drawn = [("input", "the backbone's normalisation", tuple(self.input(signature)))]
        for level in range(self.cut):
            state = "frozen" if level < self.fixed_levels else "fine-tuned"
            drawn.append(
                ("backbone", f"level {level + 1}, {state}", (self.backbone.channels[level],))
            )
        drawn.append(("head", f"{len(self.taps)} pooled taps", (self.width,)))
        return [*drawn, ("output", "linear", (signature.outputs,))]

    def fields(self) -> dict[str, str | int | float | bool]:
        unused = ("length",) if self.trains else ("augmentation", "learning_rate", "length")
        shown = super().fields()
        shown.update(backbone=self.backbone.model, depth=self.cut)
        return {name: value for name, value in shown.items() if name not in unused}

    def frozen(self) -> Self:
        return replace(self, tuning="none")

    def extractor(self, signature: Signature) -> Self:
        aspect = "kept" if self._keeps_aspect(signature) else "square"
        return type(self)(self.backbone, self.resolution, aspect)  # type: ignore[arg-type]

    def features_key(self, signature: Signature) -> str:
        return replace(self.extractor(signature), depth=1).key(signature, 0)

    def blocks(self) -> list[tuple[slice, float]]:
        every = self._all_taps()
        ends = accumulate((self.backbone.channels[tap.level] for tap in every), initial=0)
        columns = dict(zip(every, pairwise(ends), strict=True))
        return [(slice(*columns[tap]), self._weight(tap)) for tap in self.taps]

    def telling(self) -> list[View]:
        """Early levels tell scans and parts apart, and the direction of the last tells photos."""
        taps = [tap for tap in self.taps for _ in range(self.backbone.channels[tap.level])]
        steady = [(column, tap.level) for column, tap in enumerate(taps) if tap.pool in _STEADY]
        early = [column for column, level in steady if level < self.cut - 1]
        last = [column for column, level in steady if level == self.cut - 1]
        return [View(early or last), View(last, direction_only=True)]

    def on(self, extractor: Self) -> Self:
        return replace(
            self,
            backbone=extractor.backbone,
            resolution=extractor.resolution,
            aspect=extractor.aspect,
        )

    def tapped_like(self, other: Self) -> Self:
        return replace(self, depth=other.depth, levels=other.levels, pools=other.pools)

    def neighbours(self) -> Iterator[Self]:
        higher = [each for each in RESOLUTIONS if each > self.resolution]
        lower = [each for each in RESOLUTIONS if each < self.resolution]
        yield from (replace(self, resolution=each) for each in higher[:1])
        listed = min(each for each in RESOLUTIONS if each >= self.resolution)  # if it was cut down
        yield replace(self, resolution=listed, aspect="square" if self.aspect == "kept" else "kept")
        yield from (replace(self, resolution=each) for each in lower[-1:])

    def suited(self, signature: Signature) -> Self:
        side = math.sqrt(signature.image.height * signature.image.width)
        too_fine = self.resolution > max(MEASURED_SIDE, _MOST_ENLARGED * side)
        resolution = MEASURED_SIDE if too_fine else self.resolution
        if side < _TINY_SIDE:
            resolution = min(resolution, _MOST_FOR_TINY)
        return replace(self, resolution=resolution, aspect=self.extractor(signature).aspect)

    def _weight(self, tap: Tap) -> float:
        # A CNN's early levels know only edges, while a transformer's all see the whole image.
        depth = 1 if self.backbone.has_token else tap.level + 1
        return depth * (_MAXIMA_WEIGHT if tap.pool == "max" else 1.0)

    def _keeps_aspect(self, signature: Signature) -> bool:
        sides = signature.image[1:]
        return self.aspect == "kept" and max(sides) > _NEARLY_SQUARE * min(sides)

    def _all_taps(self) -> list[Tap]:
        pools = get_args(Pool)[: 3 + self.backbone.has_token]
        return [Tap(level, pool) for level in range(len(self.backbone.taps)) for pool in pools]
