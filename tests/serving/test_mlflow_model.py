import base64
import json
import subprocess
import sys
import warnings
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

import httpx
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pydicom
import pytest
from mlflow.exceptions import MlflowException

import bitnas
from bitnas.model.classifier import Classifier
from bitnas.tracking.mlflow_model import save_mlflow_model
from tests.graphs import build_graph
from tests.serving.tools import encode, python_with_only, running, with_own_scripts
from tests.support import draw_images, free_port

GRAPH = build_graph(filters=4, blank_below=76)
IMAGES = draw_images([0, 1, 0])
IMAGES[2, 0] = 0  # This BMP ends in zero bytes, which a NumPy string would drop.
FILES = [encode(IMAGES[0]), encode(IMAGES[1], "JPEG"), encode(IMAGES[2], "BMP")]
TEXTS = [base64.b64encode(file).decode() for file in FILES]
ANSWERS = [
    {"label": each.label, "probability": each.probability, "unfamiliar": each.unfamiliar}
    for each in Classifier(GRAPH).predict(FILES)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "uv.lock").touch()
    (project / "pyproject.toml").touch()
    with chdir(project), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        save_mlflow_model(project / "model", GRAPH, b"weights")
    return project / "model"


@pytest.fixture(scope="module")
def model(folder):
    return mlflow.pyfunc.load_model(str(folder))


def test_the_folder_holds_no_pickle_and_nothing_of_the_working_folder(folder):
    environment = {"conda.yaml", "python_env.yaml", "requirements.txt"}
    names = {path.name for path in folder.iterdir()} - environment
    assert names == {"MLmodel", "code", "model.onnx", "weights.safetensors"}
    assert (folder / "model.onnx").read_bytes() == GRAPH
    assert (folder / "weights.safetensors").read_bytes() == b"weights"


def test_bytes_and_base64_get_the_answers_of_predict(model):
    wrapped = [base64.encodebytes(file).decode() for file in FILES]
    for images in (FILES, TEXTS, wrapped):
        for model_input in ({"image": images}, pd.DataFrame({"image": images})):
            assert model.predict(model_input).to_dict("records") == ANSWERS


def test_it_gives_each_of_many_classes_probability_if_asked(tmp_path):
    graph = build_graph(classes=("a", "b", "c"))
    save_mlflow_model(tmp_path / "model", graph, b"weights")
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    table = model.predict({"image": FILES}, params={"probabilities": True})
    expected = Classifier(graph).predict_proba(FILES)
    assert np.array_equal(table[["probability_a", "probability_b", "probability_c"]], expected)
    assert list(table["label"]) == ["abc"[index] for index in expected.argmax(axis=1)]
    assert table["unfamiliar"].isna().all()


def test_a_path_is_never_opened(model, tmp_path):
    file = tmp_path / "private.png"
    file.write_bytes(FILES[0])
    for path in (str(file), bytes(file), base64.b64encode(bytes(file)).decode()):
        with pytest.raises(MlflowException, match="Image 0 is not a PNG"):
            model.predict({"image": [path]})


def test_loading_does_not_shadow_the_installed_bitnas(model, folder):
    (package,) = (folder / "code").iterdir()
    assert Path(find_spec(package.name).origin).parent == package
    assert package.name != "bitnas" and not Path(bitnas.__file__).is_relative_to(folder)


def test_its_requirements_are_enough_without_bitnas_or_torch(folder, tmp_path):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(np.ascontiguousarray(IMAGES[0]), "MONOCHROME2", 8)
    scan.save_as(tmp_path / "scan.dcm", enforce_file_format=True)
    script = f"""
from importlib.util import find_spec
import json, mlflow
assert not find_spec("torch")
model = mlflow.pyfunc.load_model({str(folder)!r})
assert not find_spec("bitnas")
print(json.dumps(model.predict({{"image": [open("scan.dcm", "rb").read()]}}).to_dict("records")))
"""
    python = python_with_only((folder / "requirements.txt").read_text(), tmp_path / "venv")
    assert json.loads(subprocess.check_output([python, "-Ec", script], cwd=tmp_path)) == ANSWERS[:1]


def test_stock_mlflow_serves_it(folder, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", folder, "--port", port]
    command += ["--env-manager", "local"]
    records = [{"image": text} for text in TEXTS]
    bodies = [
        {"inputs": TEXTS},
        {"inputs": {"image": TEXTS}},
        {"instances": records},
        {"dataframe_records": records},
        {"dataframe_split": {"columns": ["image"], "data": [[text] for text in TEXTS]}},
    ]
    (tmp_path / "private.png").write_bytes(FILES[0])
    with (
        running(command, f"{url}/ping", tmp_path / "log", cwd=tmp_path, env=with_own_scripts()),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        for body in bodies:
            assert client.post("/invocations", json=body).json() == {"predictions": ANSWERS}
        refusal = client.post("/invocations", json={"inputs": [TEXTS[0], "private.png"]})
    assert refusal.status_code == 400
    assert "Image 1 is not a PNG" in refusal.text
