from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from bitnas.report.summary import Mistake
from bitnas.report.thumbnails import draw_thumbnails


def thumbnails(image, attention):
    mistake = Mistake("a.png", image, np.array(attention, np.float32), 0, 0.9)
    return [np.asarray(Image.open(BytesIO(png))) for png in draw_thumbnails(mistake)]


@pytest.mark.parametrize("shape", [(8, 8, 1), (16, 1024, 1), (300, 20, 3)])
def test_a_stored_image_is_shown_pixel_for_pixel(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    plain, attended = thumbnails(image, [[0.5]])
    assert (plain == image).all()
    assert attended.shape == plain.shape


def test_a_large_image_shrinks_and_is_brightest_where_the_attention_is():
    _, attended = thumbnails(np.full((256, 576, 1), 90, np.uint8), [[0, 1], [0, 0]])
    assert attended.shape == (128, 288, 3)
    corners = attended[[0, 0, -1, -1], [0, -1, 0, -1]].sum(axis=1)
    assert corners[1] > 2 * corners[[0, 2, 3]].max()
