"""The two protocols. They differ in these settings, and run the same code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bitnas.settings import SearchSettings
from bitnas.space import Cost, Design, Family, Headed, Signature, Space, shrink
from bitnas.space.pretrained import Backbone, pretrained_family
from bitnas.space.scratch import EXTENDED_SPACE, PAPER_SPACE, STARTS

DEFAULT_SECONDS = 300.0
PAPER_TRIALS = 200
PAPER_EPOCHS = 20
PAPER_TEST_FRACTION = 0.1


@dataclass(frozen=True)
class Preset:
    families: tuple[Family, ...]
    reference: Design  # Time is planned by its cost.
    limit: Cost  # for the whole shipped model
    keep_resolution: bool
    most_epochs: float
    # Run the sampler's published form, a generation at a time, whatever the number of workers.
    faithful: bool = False
    cut_classes: bool = False
    folds: int = 4
    # Trials take further folds until they have been scored on this many images.
    validation_images: int = 0
    # If set, every training has this many, and no design is cut down or stopped to save time.
    fixed_epochs: int | None = None
    calibrate: bool = False
    # The share of the fitness that comes from the Brier score; the rest is F1.
    smoothing: float = 0.0
    # With none, the best trial's own weights are shipped.
    finalists: int = 0
    members: int = 1
    patience: float = 1.0  # A trial gets so many times the usual time.

    def shrunk(self, design: Design, signature: Signature, limit: Cost) -> Design:
        """--image-size fixes the resolution only of networks that are trained from scratch."""
        keep = self.keep_resolution and not isinstance(design, Headed)
        return shrink(design, signature, limit, keep_resolution=keep)


def preset_for(settings: SearchSettings, backbones: Sequence[Backbone] = ()) -> Preset:
    limit = Cost(parameters=settings.max_params or math.inf)
    backbones = [each.within(limit.parameters) for each in backbones]
    pretrained = [pretrained_family(backbones)] if backbones else []

    def scratch(space: Space, starts: tuple[Design, ...] = ()) -> dict[str, Any]:
        if settings.image_size:
            space = space.fixing({"resolution": settings.image_size, "aspect": "square"})
        return {
            "families": (*pretrained, Family("scratch", space, starts)),
            "reference": space.decode(space.encode(STARTS[0])) if starts else STARTS[0],
            "limit": limit,
            "keep_resolution": settings.image_size is not None,
            "most_epochs": settings.epochs or math.inf,
        }

    if settings.protocol == "paper":
        return Preset(
            **scratch(PAPER_SPACE),
            faithful=True,
            cut_classes=True,
            folds=9,  # A ninth of what the test split leaves: 80/10/10.
            fixed_epochs=settings.epochs or PAPER_EPOCHS,
        )
    return Preset(
        **scratch(EXTENDED_SPACE, STARTS),
        validation_images=250,
        calibrate=True,
        smoothing=0.5,
        finalists=4,
        members=4,
        # Only a long training has anything to add to frozen features.
        patience=2.0 if backbones else 1.0,
    )


def with_defaults(settings: SearchSettings) -> SearchSettings:
    """Fill in what the user left to the protocol."""
    defaults: dict[str, Any]
    if settings.protocol == "paper":
        defaults = {"trials": PAPER_TRIALS, "test_fraction": PAPER_TEST_FRACTION}
    else:
        defaults = {"time": DEFAULT_SECONDS} if settings.trials is None else {}
    return settings.model_copy(
        update=defaults | settings.model_dump(exclude_unset=True, exclude_none=True)
    )
