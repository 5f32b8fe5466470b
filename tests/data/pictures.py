"""Pictures and files for the data tests."""

import io

import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings


def picture(seed, size=(24, 24), mode="L"):
    """A smooth picture that is unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, len(mode)), dtype=np.uint8)
    return Image.fromarray(coarse.squeeze()).resize(size, Image.Resampling.BICUBIC)


def photograph(seed, size=(96, 96)):
    """A picture with detail at every scale."""
    rng = np.random.default_rng(seed)
    grids = [(size[1] // step, size[0] // step) for step in (16, 8, 3)]
    layers = [Image.fromarray(rng.integers(0, 256, grid, dtype=np.uint8)) for grid in grids]
    mean = np.mean([layer.resize(size, Image.Resampling.BICUBIC) for layer in layers], axis=0)
    return Image.fromarray(mean.astype(np.uint8))


def encode(image, file_format="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, file_format, **options)
    return file.getvalue()


def dicom(values, bits, photometric="MONOCHROME2", **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID = SecondaryCaptureImageStorage
    file.set_pixel_data(values, photometric, bits)
    file.update(tags)
    saved = io.BytesIO()
    file.save_as(saved, enforce_file_format=True)
    return saved.getvalue()


def put(path, content):
    """Write bytes, text, an image, or the picture of a seed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = picture(content) if isinstance(content, int) else content
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def fill(root, *folders, count=6, start=0):
    """Distinct pictures, named by their seeds, in each folder."""
    for index, folder in enumerate(folders):
        for seed in range(start + index * count, start + (index + 1) * count):
            put(root / folder / f"{seed:03}.png", seed)
    return root


def prepared(source, name=None, **settings):
    return prepare(source, DataSettings(**settings), state=source.parent / "state", name=name)


def labels_of(dataset):
    parts = dataset.development, dataset.test
    return {n: int(y) for part in parts for n, y in zip(part.names, part.labels, strict=True)}
