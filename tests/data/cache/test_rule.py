import numpy as np
import pytest

from bitnas.data.cache.rule import choose_rule
from bitnas.data.prepare import prepare
from bitnas.images.decoding import Header
from bitnas.settings import DataSettings
from tests.data.pictures import picture, put


@pytest.mark.parametrize(
    ("count", "own", "usual", "large"),
    [
        (1_500, (1000, 1000), (128, 128), (336, 336)),
        (1_501, (1000, 1000), (128, 128), (224, 224)),
        (10_001, (1000, 1000), (128, 128), (128, 128)),
        (100, (4000, 3000), (147, 111), (384, 288)),
        (100, (300, 200), (156, 105), (300, 200)),
        (100, (28, 28), (28, 28), (28, 28)),
    ],
)
def test_the_stored_size_keeps_the_shape_and_never_enlarges(count, own, usual, large):
    rules = (choose_rule([Header(*own)] * count, None, large=each) for each in (False, True))
    assert [(rule.width, rule.height) for rule in rules] == [usual, large]


def test_larger_images_are_mapped_from_disk_and_keep_their_split_and_ids(tmp_path):
    for n in range(20):
        put(tmp_path / "data" / ("no", "yes")[n % 2] / f"{n}.png", picture(n, (200, 160)))
    usual, large = (
        prepare(tmp_path / "data", DataSettings(), state=tmp_path, name=None, large=each)
        for each in (False, True)
    )
    assert (usual.test.images.shape, large.test.images.shape) == (
        (4, 114, 143, 1),
        (4, 160, 200, 1),
    )
    assert isinstance(large.development.images, np.memmap)
    assert large.test.names == usual.test.names
    assert large.development.image_ids == usual.development.image_ids
