"""One picture of a dataset, to check by eye what the network will be shown."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bitnas.data.dataset import Dataset
from bitnas.errors import UserError

_COLUMNS = 12
_ROWS_A_BAND = 2
_MOST_BANDS = 120
_CELL = 96
_GAP = 6
_CAPTION = 28
# Pillow's own font has no accents. This one also has Greek and Cyrillic.
_FONT = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"


def write_contact_sheet(dataset: Dataset, path: Path) -> None:
    """Bands of each class, then of copies side by side. Test images are not for looking at."""
    part = dataset.development
    row_of = {name: row for row, name in enumerate(part.names)}
    room = _COLUMNS * _ROWS_A_BAND
    bands: list[tuple[str, list[int]]] = []
    roles = (" (negative)", " (positive)") if len(dataset.classes) == 2 else None
    shown_classes = (1, 0) if roles else range(min(len(dataset.classes), _MOST_BANDS))
    for label in shown_classes:
        rows = np.flatnonzero(part.labels == label)
        count = min(room if roles else _COLUMNS, len(rows))
        spread = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
        title = dataset.classes[label] + (roles[label] if roles else "")
        bands.append((f"{title}: {count} of {len(rows):,}", spread.tolist()))
    for caption, sets in (
        ("Copies with different labels", dataset.audit.conflicts),
        ("Altered copies", dataset.audit.near_duplicates),
        ("Identical images", dataset.audit.duplicates),
    ):
        pairs = ([row_of[name] for name in names if name in row_of][:2] for names in sets)
        if shown := [row for pair in pairs if len(pair) == 2 for row in pair][:room]:
            bands.append((f"{caption}, in pairs", shown))

    scale = _CELL / max(part.images.shape[1:3])
    height, width = (max(1, round(side * scale)) for side in part.images.shape[1:3])
    heights = [_CAPTION + -(-len(shown) // _COLUMNS) * (height + _GAP) for _, shown in bands]
    sheet = Image.new("RGB", (_GAP + _COLUMNS * (_CELL + _GAP), sum(heights)), "#d9dee4")
    filtering = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR
    font = ImageFont.truetype(str(distribution("matplotlib").locate_file(_FONT)), 15)
    top = 0
    for (caption, shown), band_height in zip(bands, heights, strict=True):
        ImageDraw.Draw(sheet).text((_GAP, top + _GAP), caption, "black", font)
        for index, row in enumerate(shown):
            pixels = part.images[row]
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            down, across = divmod(index, _COLUMNS)
            corner = _GAP + across * (_CELL + _GAP), top + _CAPTION + down * (height + _GAP)
            sheet.paste(image.resize((width, height), filtering), corner)
        top += band_height
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sheet.save(path, "PNG")
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None
