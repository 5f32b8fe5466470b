"""Cheap designs that do well on many kinds of image. A default search tries them first."""

from dataclasses import replace

from bitnas.space.scratch.design import ScratchDesign

_UPRIGHT = ScratchDesign(
    kernel_size=3,
    pool_stride=2,
    dropout_layers=0,
    pool_layers=3,
    batch_size=32,
    filters=16,
    conv_layers=7,
    neurons=31,
    dense_layers=1,
    learning_rate=0.1,
    resolution=64,
    aspect="kept",
    stem_stride=2,
    augmentation="shift",
    normalisation="dataset",
    residual=True,
    widening=1.5,
    head="both",
    weight_decay=0.01,
    label_smoothing=0.1,
    length=1.0,
    optimiser="muon",
    filter_multiple=8,
)

_SMALL = replace(_UPRIGHT, resolution=32, aspect="square", stem_stride=1)

# The first two differ the most, since a very short search may get no further.
STARTS = (
    _UPRIGHT,
    replace(_SMALL, augmentation="rotate", conv_layers=4, head="average"),
    replace(_UPRIGHT, aspect="square", normalisation="image", augmentation="mirror"),
    replace(_UPRIGHT, conv_layers=10),
    replace(_UPRIGHT, resolution=128, pool_layers=4, conv_layers=10, filters=11),
    replace(_SMALL, normalisation="image", learning_rate=0.02),
)
