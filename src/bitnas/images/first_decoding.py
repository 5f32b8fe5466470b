"""How models of release 0.1.0 read deep files, mistakes included: they were trained on that."""

from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from bitnas.images.picture import DeepPicture, Range

_Tag = ExifTags.Base


def as_first_read(
    image: ImageFile.ImageFile, upright: Callable[[Image.Image], Image.Image]
) -> ImageFile.ImageFile | DeepPicture:
    """Colour keeps its top 8 bits, and a TIFF's statistics are taken for its range."""
    if image.mode[0] not in "IF":
        return image
    stated: Range | None = None
    inverted = False
    if isinstance(image, TiffImageFile):
        stated = _tiff_range(image.tag_v2)
        inverted = image.tag_v2.get(_Tag.PhotometricInterpretation) == 0
    elif image.format == "PPM" and image.tile[0].codec_name != "raw":
        stated = (0, 65535)
    return DeepPicture(np.asarray(upright(image)), stated, image.mode == "F", inverted)


def _tiff_range(tags: ImageFileDirectory_v2) -> Range | None:
    def first(*keys: int) -> float | None:
        return next((float(np.ravel(tags[key])[0]) for key in keys if key in tags), None)

    low = first(_Tag.SMinSampleValue, _Tag.MinSampleValue) or 0.0
    high = first(_Tag.SMaxSampleValue, _Tag.MaxSampleValue)
    if high is not None and high > low:
        return low, high
    return (0, 4095) if first(_Tag.BitsPerSample) == 12 else None
