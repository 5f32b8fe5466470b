"""The bits of the pretrained family, and the designs that it starts from."""

from collections.abc import Sequence
from itertools import cycle, islice

from bitnas.space.encoding import Space
from bitnas.space.family import Family, Shape, Signature
from bitnas.space.pretrained.backbones import Backbone
from bitnas.space.pretrained.design import RESOLUTIONS, PretrainedDesign

_FIELDS = {
    "resolution": RESOLUTIONS,
    "aspect": ("kept", "square"),
    "depth": (4, 3, 2, 1),
    "levels": ("all", "deepest"),
    "pools": ("all", "average"),
    "tuning": ("none", "last", "all", "last"),
    "augmentation": ("mirror", "shift"),
    "learning_rate": (1e-4, 3e-5),
}
_DEAR_MEGAFLOPS = 3000
_TYPICAL = Signature(Shape(3, 224, 224))


def pretrained_family(backbones: Sequence[Backbone]) -> Family:
    """Its starts go from cheap to dear, so that a search of any length gets a good model."""
    choices = tuple(islice(cycle(backbones), 1 << (len(backbones) - 1).bit_length()))
    space = Space(PretrainedDesign, {"backbone": choices, **_FIELDS})
    if len(backbones) == 1:
        space = space.fixing({"backbone": backbones[0]})
    starts = [PretrainedDesign(each) for each in backbones]
    starts += [
        PretrainedDesign(each, 112) for each in backbones if each.megaflops[-1] > _DEAR_MEGAFLOPS
    ]
    starts.sort(key=lambda design: design.cost(_TYPICAL).seconds)
    return Family(PretrainedDesign.family, space, tuple(starts))
