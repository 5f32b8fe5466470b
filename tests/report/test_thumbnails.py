from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from bitnas.report.thumbnails import LARGE, thumbnail


def thumbnails(image, attention):
    uris = [thumbnail(image, LARGE, each) for each in (None, np.array(attention, np.float32))]
    files = [BytesIO(b64decode(uri.partition(",")[2])) for uri in uris]
    return [np.asarray(Image.open(file).convert("RGB")) for file in files]


@pytest.mark.parametrize("shape", [(8, 8, 1), (16, 128, 1), (100, 20, 3)])
def test_a_small_image_is_shown_pixel_for_pixel(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    plain, attended = thumbnails(image, [[0.5]])
    assert (plain == image).all()
    assert attended.shape == plain.shape


def test_a_large_image_shrinks_and_is_brightest_where_the_attention_is():
    _, attended = thumbnails(np.full((256, 576, 1), 90, np.uint8), [[0, 1], [0, 0]])
    assert attended.shape == (128, 288, 3)
    corners = attended[[0, 0, -1, -1], [0, -1, 0, -1]].sum(axis=1)
    assert corners[1] > 2 * corners[[0, 2, 3]].max()
