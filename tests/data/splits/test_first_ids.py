import imagecodecs
import numpy as np

from tests.data.pictures import picture, prepared, put


def test_a_split_recorded_from_the_top_bits_of_deep_colour_is_kept(tmp_path):
    """The first release knew these files by their top 8 bits, which the 8-bit files hold."""

    def write(seeds, deep):
        for seed in seeds:
            top = np.asarray(picture(seed, mode="RGB"))
            low = np.random.default_rng(seed).integers(0, 256, top.shape, np.uint16)
            content = imagecodecs.png_encode(top * np.uint16(256) + low if deep else top)
            put(tmp_path / "data" / ("no", "yes")[seed % 2] / f"{seed}.png", content)

    write(range(40), deep=False)
    before = prepared(tmp_path / "data", name="x")
    write(range(50), deep=True)
    after = prepared(tmp_path / "data", name="x")
    assert not set(before.test.image_ids) & set(after.test.image_ids)
    assert set(before.test.names) <= set(after.test.names)
    assert set(before.development.names) <= set(after.development.names)
