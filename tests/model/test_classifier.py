import json
import zipfile

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from PIL import Image

from bitnas.errors import UserError
from bitnas.images.preprocessing import Preprocessing
from bitnas.model.card import ModelCard, stamp
from bitnas.model.classifier import Classifier
from bitnas.threads import THREADS, map_in_threads
from tests.graphs import build_graph
from tests.serving.tools import encode
from tests.support import draw_images

IMAGES = draw_images(np.arange(70) % 2)


@pytest.fixture(scope="module")
def classifier():
    return Classifier(build_graph(filters=8))


def test_the_card_comes_back_from_the_graph():
    card = ModelCard(("bénin", 'a "b"'), Preprocessing(16, 16, 1, (0, 4095), (-1.5, 2.0)), 0.3)
    assert Classifier(stamp(build_graph(), card)).card == card


def test_a_newer_format_is_refused():
    model = onnx.load_model_from_string(build_graph())
    onnx.helper.set_model_props(model, {"bitnas": json.dumps({"format": 3})})
    with pytest.raises(UserError, match=r"format 3.*Upgrade"):
        Classifier(model.SerializeToString())


def test_a_foreign_or_damaged_graph_is_refused():
    model = onnx.load_model_from_string(build_graph())
    del model.metadata_props[:]
    with pytest.raises(UserError, match="not a bitnas model"):
        Classifier(model.SerializeToString())
    with pytest.raises(UserError, match="damaged"):
        Classifier(build_graph()[:100])


def test_probabilities_are_the_graphs():
    expected = 1 / (1 + np.exp(-0.5 * (IMAGES.mean(axis=(1, 2)) - 76)))
    found = Classifier(build_graph()).probabilities(IMAGES[..., None])
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_no_images_give_no_probabilities(classifier):
    assert classifier.probabilities(IMAGES[:0, ..., None]).shape == (0,)


def test_a_probability_at_the_threshold_is_positive():
    grey = [np.full((16, 16), level, np.uint8) for level in (75, 76)]
    predictions = Classifier(build_graph()).predict(grey)
    assert [each.label for each in predictions] == ["negative", "positive"]
    assert predictions[1].probability == 0.5


def test_a_probability_does_not_depend_on_its_batch(classifier):
    whole = classifier.probabilities(IMAGES[..., None])
    assert len(set(whole)) == len(IMAGES)
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 17, 33, 70):
        rows = rng.permutation(len(IMAGES))[:size]
        assert classifier.probabilities(IMAGES[rows, ..., None]).tolist() == whole[rows].tolist()
        assert [each.probability for each in classifier.predict(IMAGES[rows])] == [*whole[rows]]


def test_every_kind_of_input_gives_the_same_answer(classifier, tmp_path):
    pixels, file = IMAGES[1], tmp_path / "a.png"
    file.write_bytes(encode(pixels))
    (expected,) = classifier.probabilities(pixels[None, ..., None])
    kinds = [file, str(file), tmp_path, file.read_bytes(), Image.open(file), pixels]
    kinds += [pixels[..., None], np.dstack([pixels] * 3), pixels[None, ..., None]]
    kinds += [pixels / 255, pixels.astype(np.uint16) * 257]
    colour = np.dstack([pixels] * 3)
    kinds += [colour / 255, colour.astype(np.float32), colour.astype(int), colour * np.uint16(257)]
    tensor = torch.from_numpy(colour).permute(2, 0, 1)
    kinds += [tensor, tensor[:1], tensor[None] / 255, [(tensor / 255).half().requires_grad_()]]
    kinds += [pd.DataFrame({"label": ["a"], "file": [str(file)]}, [7]), pd.Series([file], [7])]
    kinds += [pd.DataFrame({"id": [1], "pixels": [colour]}), {"image": [file.read_bytes()]}]
    for kind in kinds:
        assert [each.probability for each in classifier.predict(kind)] == [expected], type(kind)


def test_a_table_needs_one_column_of_images(classifier):
    with pytest.raises(UserError, match=r"No column .* 'id', 'label'"):
        classifier.predict(pd.DataFrame({"id": [1], "label": ["a"]}))
    with pytest.raises(UserError, match=r"Several columns .* 'photo', 'mask'"):
        classifier.predict(pd.DataFrame({"photo": ["a.png"], "mask": ["b.png"], "id": [1]}))


def test_an_open_image_keeps_its_rotation_and_transparency(classifier, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(IMAGES[1]).save(tmp_path / "turned.jpg", exif=exif)
    palette = Image.fromarray(IMAGES[1]).quantize(4)
    palette.save(tmp_path / "clear.png", transparency=0)
    for file in tmp_path.iterdir():
        from_file, from_image = classifier.predict([file, Image.open(file)])
        assert from_image.probability == from_file.probability is not None


def test_names_are_paths_inside_and_differ_between_inputs(classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new/sub").mkdir(parents=True)
    (tmp_path / "new/sub/a.png").write_bytes(encode(IMAGES[0]))
    with zipfile.ZipFile("old.zip", "w") as archive:
        archive.writestr("sub/a.png", encode(IMAGES[1]))

    def names(*inputs):
        return [each.image for each in classifier.predict(inputs)]

    assert names("new/") == names("old.zip") == ["sub/a.png"]
    assert names("new/sub/a.png") == ["new/sub/a.png"]
    assert names("new", "old.zip", IMAGES[0]) == ["new/sub/a.png", "old.zip/sub/a.png", "2"]


def test_a_bad_input_costs_only_its_own_prediction(classifier, tmp_path):
    bad = [b"text", tmp_path / "absent.png", tmp_path, np.zeros((2, 2, 16, 16, 3)), None]
    *failed, good = classifier.predict([*bad, IMAGES[0]])
    causes = ["is not a PNG", "does not exist", "holds no images", "has the shape", "is not a path"]
    for prediction, cause in zip(failed, causes, strict=True):
        assert (prediction.label, prediction.probability) == (None, None)
        assert cause in prediction.error
    assert good.error is None and good.label in classifier.card.classes


def test_threads_keep_order_and_read_little_ahead():
    items = iter(range(10_000))
    results = map_in_threads(lambda item: -item, items)
    assert [next(results) for _ in range(100)] == [-item for item in range(100)]
    assert next(items) <= 100 + 50 * THREADS
