import csv
import io
import os
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

from bitnas.errors import UserError
from bitnas.model.classifier import Classifier, Prediction
from bitnas.model.table import write_table
from tests.graphs import build_graph
from tests.serving.tools import encode
from tests.support import BITNAS, draw_images, run_bitnas

IMAGES = draw_images([0, 1, 0, 1])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.onnx").write_bytes(build_graph())
    (tmp_path / "new").mkdir()
    for index, image in enumerate(IMAGES):
        (tmp_path / f"new/{index}.png").write_bytes(encode(image))
    return tmp_path


def rows_of(text):
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert header == ["image", "label", "probability", "unfamiliar"]
    assert all(row.pop() == "" for row in rows)
    return rows


def table_of(image, label):
    file = io.StringIO(newline="")
    write_table([Prediction(image, label, 0.25)], file)
    return file.getvalue()


def test_rows_hold_the_exact_probabilities(folder):
    done = run_bitnas("predict", "model.onnx", "new", cwd=folder)
    images, labels, probabilities = zip(*rows_of(done.stdout), strict=True)
    assert images == ("0.png", "1.png", "2.png", "3.png")
    assert labels == ("negative", "positive", "negative", "positive")
    expected = Classifier(build_graph()).probabilities(IMAGES[..., None])
    assert np.array_equal(np.array(probabilities, np.float32), expected)
    assert done.stderr == ""


def test_many_classes_get_the_labels_probability_and_a_column_each(folder):
    graph = build_graph(classes=("dark", "=mid", "light"), levels=(60, 80, 200), blank_below=76)
    (folder / "model.onnx").write_bytes(graph)
    done = run_bitnas("predict", "model.onnx", "new", "--probabilities", cwd=folder)
    table = pd.read_csv(io.StringIO(done.stdout))
    columns = ["probability_dark", "probability_=mid", "probability_light"]
    assert list(table) == ["image", "label", "probability", "unfamiliar", *columns]
    expected = Classifier(graph).predict_proba(IMAGES)
    assert np.array_equal(table[columns].astype(np.float32), expected)
    assert table["probability"].equals(table[columns].max(axis=1))
    assert list(table["label"]) == [("dark", "'=mid")[index] for index in expected.argmax(axis=1)]
    assert list(table["unfamiliar"]) == [True, False, True, False]
    assert done.stderr.startswith("Unfamiliar images: 2 of 4.")
    with pytest.raises(UserError, match="needs a positive class"):
        Classifier(graph).predict(IMAGES, threshold=0.5)


def test_a_threshold_moves_the_labels_of_one_call_only(folder):
    done = run_bitnas("predict", "model.onnx", "new", "--threshold", "0", cwd=folder)
    assert [row[1] for row in rows_of(done.stdout)] == ["positive"] * 4
    model = Classifier(build_graph())
    assert model.predict(IMAGES[0], threshold=0)[0].label == "positive"
    assert model.predict(IMAGES[0])[0].label == "negative"
    for threshold in (-0.1, 50, float("nan")):
        with pytest.raises(UserError, match="from 0 to 1"):
            model.predict(IMAGES, threshold=threshold)


def test_bad_files_are_all_listed_after_the_other_rows(folder):
    (folder / "new/0.png").write_bytes(b"")
    (folder / "new/2.png").write_bytes(encode(IMAGES[2])[:100])
    done = run_bitnas("predict", "model.onnx", "absent.zip", "new", cwd=folder, expect=2)
    assert [row[0] for row in rows_of(done.stdout)] == ["new/1.png", "new/3.png"]
    for problem in ("absent.zip does not exist", "new/0.png is empty", "new/2.png cannot be"):
        assert problem in done.stderr


def test_names_are_utf8_whatever_the_locale(folder):
    (folder / "new/0.png").rename(folder / "肺.png")
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = run_bitnas("predict", "model.onnx", "肺.png", cwd=folder, env=env)
    assert rows_of(done.stdout)[0][0] == "肺.png"


@pytest.mark.parametrize("count", [1, 2000])
def test_a_closed_pipe_is_quiet(folder, count):
    with zipfile.ZipFile(folder / "many.zip", "w") as archive:
        for index in range(count):
            archive.writestr(f"{index}.png", encode(IMAGES[0]))
    command = [*BITNAS, "predict", "model.onnx", "many.zip"]
    with subprocess.Popen(command, cwd=folder, stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_predict_loads_no_heavy_library_and_no_telemetry(folder):
    script = """
import atexit, os, sys
from bitnas.cli import main

def on_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"), file=sys.stderr)

sys.addaudithook(on_import)
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
    env = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", script, "predict", "model.onnx", "new"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)
    assert "telemetry off: 1" in done.stderr
    assert not {"torch", "mlflow", "pandas", "onnx", "pydicom", "fastapi"} & {*done.stderr.split()}


@pytest.mark.parametrize(
    "text", ["a-b.png", "-1", "+1", "-0.5", "+", "-", "x=1/a@b.png", 'a, "b"\n.png', "é 1.png"]
)
def test_ordinary_text_is_left_alone(text):
    assert rows_of(table_of(text, text)) == [[text, text, "0.25"]]


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "-1\n"])
def test_a_formula_stays_text(text):
    assert rows_of(table_of(text, text)) == [[f"./{text}", f"'{text}", "0.25"]]


@pytest.mark.parametrize("separator", ";\t\r")
def test_a_name_cannot_start_a_cell_of_its_own(separator):
    assert f'"a{separator}=1+1.png"' in table_of(f"a{separator}=1+1.png", "yes")
