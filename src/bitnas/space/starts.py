"""Cheap designs that do well on many kinds of image. A default search tries them first."""

from dataclasses import replace

from bitnas.space.design import Design

_UPRIGHT = Design(
    kernel_size=3,
    pool_stride=2,
    dropout_layers=0,
    pool_layers=3,
    batch_size=32,
    filters=16,
    conv_layers=7,
    neurons=31,
    dense_layers=1,
    learning_rate=0.02,
    resolution=64,
    aspect="kept",
    stem_stride=2,
    augmentation="shift",
    normalisation="dataset",
    residual=True,
    widening=1.5,
    head="both",
    weight_decay=0.01,
    label_smoothing=0.0,
    length=2.0,
    optimiser="muon",
)

_ANY_WAY_UP = replace(
    _UPRIGHT, augmentation="rotate", resolution=32, stem_stride=1, conv_layers=4, head="average"
)

STARTS = (
    _UPRIGHT,
    _ANY_WAY_UP,
    replace(_UPRIGHT, normalisation="image", augmentation="mirror"),
    replace(_UPRIGHT, resolution=128, pool_layers=4, filters=12),
)
