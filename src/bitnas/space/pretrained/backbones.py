"""The pretrained networks that a search chooses among."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

from bitnas.space.family import Source

MEASURED_SIDE = 224


@dataclass(frozen=True)
class Backbone:
    """What planning needs of a timm model. `bitnas.training.backbones.describe` measures it."""

    model: str  # timm's name
    source: Source
    # One entry for each depth at which it can be cut and tapped.
    taps: tuple[int, ...]  # indices for timm's `forward_intermediates`
    channels: tuple[int, ...]
    parameters: tuple[int, ...]
    megaflops: tuple[int, ...]  # at 224 pixels
    growth: float = 1.0  # FLOPs grow with this power of the pixels
    multiple: int = 16  # of an input's sides
    has_token: bool = False
    milliseconds_a_gigaflop: float = 15.0  # in ONNX Runtime, on `model.runtime`'s reference core
    # Whether its linear layers run in 8 bits when frozen. Only where that was seen to cost little.
    integers: bool = False

    def within(self, parameters: float) -> Self:
        """Without the levels that such a limit rules out, so that no time goes to them."""
        levels = max(1, bisect_left(self.parameters, parameters))
        return replace(
            self,
            taps=self.taps[:levels],
            channels=self.channels[:levels],
            parameters=self.parameters[:levels],
            megaflops=self.megaflops[:levels],
        )


def _published(model: str, revision: str, licence: str) -> tuple[str, Source]:
    return model, Source(f"timm/{model}", revision, licence)


BACKBONES = (
    Backbone(
        *_published(
            "mobilenetv4_conv_small.e2400_r224_in1k",
            "331fb803779522b685cf942e15f914fb6741c1eb",
            "apache-2.0",
        ),
        taps=(1, 2, 3, 4),
        channels=(32, 64, 96, 960),
        parameters=(11296, 45408, 317568, 1261664),
        megaflops=(86, 139, 260, 367),
        milliseconds_a_gigaflop=12.0,
    ),
    Backbone(
        *_published(
            "mobilenetv3_large_100.ra_in1k",
            "96f46a1c52932f27492dff66c72378eb99b443a7",
            "apache-2.0",
        ),
        taps=(1, 2, 3, 4),
        channels=(24, 40, 112, 960),
        parameters=(8808, 61120, 792488, 2971952),
        megaflops=(86, 143, 304, 428),
        milliseconds_a_gigaflop=16.0,
    ),
    Backbone(
        *_published(
            "efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a", "apache-2.0"
        ),
        taps=(1, 2, 3, 4),
        channels=(24, 40, 112, 320),
        parameters=(19090, 65730, 851808, 3595388),
        megaflops=(152, 228, 487, 729),
        milliseconds_a_gigaflop=21.0,
    ),
    Backbone(
        *_published(
            "vit_small_patch14_dinov2.lvd142m",
            "4610ca143709d58a633b6397a74412c2c3842454",
            "apache-2.0",
        ),
        taps=(2, 5, 8, 11),
        channels=(384, 384, 384, 384),
        parameters=(5651712, 10977408, 16303104, 21628800),
        megaflops=(3148, 6181, 9214, 12247),
        growth=1.06,
        multiple=14,
        has_token=True,
        milliseconds_a_gigaflop=12.0,
        integers=True,
    ),
    Backbone(
        *_published(
            "convnext_tiny.fb_in22k", "342f2588bb2ea79d793d0712c9be16ec6ae0149a", "apache-2.0"
        ),
        taps=(0, 1, 2, 3),
        channels=(96, 192, 384, 768),
        parameters=(242784, 1235040, 12348000, 27818592),
        megaflops=(1505, 3052, 7396, 8910),
        multiple=32,
        milliseconds_a_gigaflop=14.5,
        integers=True,
    ),
)
