import csv
import os
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from bitnas.errors import UserError
from bitnas.model.classifier import Classifier
from tests.graphs import build_graph
from tests.serving.tools import python_with_only
from tests.support import run_bitnas

PAGE = Path(__file__).parents[2] / "docs/shipping.md"
EXAMPLE = re.search(r"`classify.py`.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    return python_with_only("onnxruntime\npillow\nnumpy", tmp_path_factory.mktemp("bare"))


def run_example(python, folder, names):
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    command = [python, "-c", EXAMPLE, *names]
    output = subprocess.check_output(command, cwd=folder, env=env, text=True)
    return list(csv.reader(output.splitlines()))


def check_example(python, folder, names, **shape):
    """The page's example agrees with bitnas, at a threshold that splits these images."""
    paths = [folder / name for name in names]
    scored = Classifier(build_graph(filters=4, **shape)).predict(paths)
    threshold = float(np.mean([each.probability for each in scored]))
    classifier = Classifier(build_graph(filters=4, threshold=threshold, **shape))
    classifier.export(folder / "model.onnx")
    _, labels, probabilities = zip(*run_example(python, folder, names), strict=True)
    assert list(labels) == [classifier.card.label(each.probability) for each in scored]
    assert set(labels) == {"negative", "positive"}
    expected = [each.probability for each in scored]
    np.testing.assert_allclose(np.array(probabilities, float), expected, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_example_agrees_on_mixed_images(bare_python, tmp_path, channels):
    rng = np.random.default_rng(0)
    exif = Image.Exif()
    exif[0x0112] = 6
    kinds = [("L", "png"), ("RGB", "jpg"), ("P", "png"), ("1", "png"), ("CMYK", "jpg")] * 3
    names = [f"{index}.{suffix}" for index, (_, suffix) in enumerate(kinds)]
    for name, (mode, _) in zip(names, kinds, strict=True):
        image = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8))
        size = tuple(rng.integers(8, 300, 2))
        image.resize(size).convert(mode).save(tmp_path / name, exif=exif)
    check_example(bare_python, tmp_path, names, height=12, width=20, channels=channels)


@pytest.mark.parametrize(
    ("split", "archive"),
    [
        ("stenosis_antczak", "stenosis_antczak"),
        ("marmot_formulas", "marmot_formula_patches"),
        ("marmot_tables", "marmot_table_patches"),
        ("pneumonia_balanced", "pneumonia_128"),
        ("pneumonia_official", "pneumonia_128"),
    ],
)
def test_the_example_agrees_on_benchmark_images(bare_python, real_data, tmp_path, split, archive):
    with (real_data / f"splits/{split}.csv").open() as file:
        names = [row["image"] for row in csv.DictReader(file) if row["split"] == "test"]
    zipfile.ZipFile(real_data / f"{archive}.zip").extractall(tmp_path, names)
    check_example(bare_python, tmp_path, names, height=24, width=28)


def test_the_example_agrees_on_many_classes(bare_python, tmp_path):
    model = Classifier(build_graph(classes=("dark", "mid", "light"), slope=0.01))
    model.export(tmp_path / "model.onnx")
    for level in (20, 120, 240):
        Image.new("L", (30, 20), level).save(tmp_path / f"{level}.png")
    rows = run_example(bare_python, tmp_path, ["120.png", "20.png", "240.png"])
    assert [label for _, label, _ in rows] == ["mid", "dark", "light"]
    expected = [each.probability for each in model.predict(sorted(tmp_path.glob("*.png")))]
    np.testing.assert_allclose([float(row[2]) for row in rows], expected, atol=1e-5)


def test_an_export_names_its_model_and_version(tmp_path):
    Classifier(build_graph(), "xray", 3).export(tmp_path / "a.onnx")
    onnx.checker.check_model(model := onnx.load(tmp_path / "a.onnx"))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert (metadata["model"], metadata["version"]) == ("xray", "3")
    again = Classifier((tmp_path / "a.onnx").read_bytes())
    assert (again.name, again.version, again.graph) == ("xray", 3, build_graph())
    again.export(tmp_path / "b.onnx")
    assert (tmp_path / "b.onnx").read_bytes() == (tmp_path / "a.onnx").read_bytes()


def test_export_writes_one_whole_file(tmp_path):
    (tmp_path / "source.onnx").write_bytes(build_graph())
    done = run_bitnas("export", "source.onnx", "out/model.onnx", cwd=tmp_path)
    assert done.stdout == "" and "out/model.onnx" in done.stderr
    assert [file.read_bytes() for file in (tmp_path / "out").iterdir()] == [build_graph()]


def test_a_refused_export_changes_nothing(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    (tmp_path / "folder.onnx").mkdir()
    for name in ("labels.csv", "folder.onnx", "labels.csv/model.onnx"):
        with pytest.raises(UserError, match=f"Cannot export to .*{name}"):
            Classifier(build_graph()).export(tmp_path / name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["folder.onnx", "labels.csv"]
    assert (tmp_path / "labels.csv").read_text() == "mine"
