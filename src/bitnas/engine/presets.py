"""The two protocols. They differ in these settings, and run the same code."""

import math
from dataclasses import dataclass, replace
from typing import Any

from bitnas.settings import SearchSettings
from bitnas.space import EXTENDED_SPACE, PAPER_SPACE, Design, Space
from bitnas.space.starts import STARTS

DEFAULT_SECONDS = 300.0
DEFAULT_MAX_PARAMS = 550_000
PAPER_TRIALS = 200
PAPER_EPOCHS = 20
PAPER_TEST_FRACTION = 0.1


@dataclass(frozen=True)
class Preset:
    space: Space
    starts: tuple[Design, ...] = ()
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

    def epochs(self, design: Design, images: int) -> float:
        """A small dataset needs more passes than a large one, though fewer steps."""
        return self.fixed_epochs or design.length * min(100, 1000 / math.sqrt(images))


def preset_for(settings: SearchSettings) -> Preset:
    if settings.protocol == "paper":
        preset = Preset(
            PAPER_SPACE,
            faithful=True,
            cut_classes=True,
            folds=9,  # A ninth of what the test split leaves: 80/10/10.
            fixed_epochs=settings.epochs or PAPER_EPOCHS,
        )
    else:
        preset = Preset(
            EXTENDED_SPACE,
            starts=STARTS,
            validation_images=250,
            calibrate=True,
            smoothing=0.5,
            finalists=4,
            members=4,
        )
    if settings.image_size:
        size = {"resolution": settings.image_size, "aspect": "square"}
        preset = replace(preset, space=preset.space.fixing(size))
    return preset


def with_defaults(settings: SearchSettings) -> SearchSettings:
    """Fill in what the user left to the protocol."""
    defaults: dict[str, Any]
    if settings.protocol == "paper":
        defaults = {"trials": PAPER_TRIALS, "test_fraction": PAPER_TEST_FRACTION}
    else:
        defaults = {"max_params": DEFAULT_MAX_PARAMS}
        if settings.trials is None:
            defaults["time"] = DEFAULT_SECONDS
    return settings.model_copy(
        update=defaults | settings.model_dump(exclude_unset=True, exclude_none=True)
    )
