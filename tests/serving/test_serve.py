import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image

from bitnas.model.classifier import Classifier
from bitnas.serving.app import MAX_UPLOAD_BYTES
from tests.graphs import build_graph
from tests.serving.tools import encode, running
from tests.support import BITNAS, draw_images, free_port, run_bitnas

GRAPH = build_graph(filters=4, classes=("sain", "lésion"))
FILES = [encode(image) for image in draw_images(np.arange(24) % 2, size=40)]
ANSWERS = [
    {"label": each.label, "probability": each.probability}
    for each in Classifier(GRAPH).predict(FILES)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    (folder / "model.onnx").write_bytes(GRAPH)
    return folder


@pytest.fixture(scope="module")
def client(folder):
    """The server must outlive every test, on loopback, and end on Ctrl-C with no noise."""
    port, log = free_port(), folder / "log"
    url = f"http://127.0.0.1:{port}"
    command = [*BITNAS, "serve", "model.onnx", "--port", port]
    with running(command, f"{url}/health", log, cwd=folder) as server:
        sockets = psutil.Process(server.pid).net_connections()
        assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", port)]
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            yield client
        assert server.poll() is None
        server.send_signal(signal.SIGINT)
        server.wait(30)
    opening, _example = log.read_text().splitlines()
    assert opening.startswith(f"Serving model.onnx on {url} ")


@pytest.mark.parametrize("kind", [None, "image/png", "application/x-www-form-urlencoded"])
def test_a_raw_body_gets_the_answer_of_predict(client, kind):
    headers = {"content-type": kind} if kind else {}
    assert client.post("/predict", content=FILES[0], headers=headers).json() == ANSWERS[0]


@pytest.mark.parametrize("field", ["file", "image"])
def test_an_upload_gets_the_answer_of_predict(client, field):
    response = client.post("/predict", files={field: ("a.png", FILES[1])}, data={"note": "x"})
    assert response.json() == ANSWERS[1]


def test_requests_at_once_get_their_own_answers(client):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda file: client.post("/predict", content=file).json(), FILES)
    assert list(answers) == ANSWERS


@pytest.mark.parametrize(
    ("request_parts", "cause"),
    [
        ({"content": b""}, "is empty"),
        ({"content": b"model.onnx"}, "is not a PNG"),
        ({"content": FILES[0][:200]}, "truncated"),
        ({"files": {"file": ("a.png", b"text")}}, "is not a PNG"),
        ({"files": {"file": (None, "a.png")}}, "holds 0 files"),
        ({"files": [("file", FILES[0]), ("file", FILES[1])]}, "holds 2 files"),
        ({"content": FILES[0], "headers": {"content-type": "multipart/form-data"}}, "boundary"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}, "art"),
    ],
)
def test_a_bad_request_is_told_why(client, request_parts, cause):
    response = client.post("/predict", **request_parts)
    assert response.status_code == 400
    assert cause in response.json()["detail"]


def test_too_many_bytes_get_413_with_or_without_a_stated_length(client):
    body = bytes(MAX_UPLOAD_BYTES + 1)
    assert client.post("/predict", content=body).status_code == 413
    assert client.post("/predict", content=iter([body])).status_code == 413
    assert client.post("/predict", files={"file": body}).status_code == 413


def test_too_many_pixels_get_413(client, folder):
    Image.new("1", (13_000, 13_000)).save(folder / "huge.png")
    response = client.post("/predict", content=(folder / "huge.png").read_bytes())
    assert response.status_code == 413
    assert "pixels" in response.json()["detail"]


def test_an_abandoned_upload_does_no_harm(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nhalf")
    assert client.post("/predict", content=FILES[0]).json() == ANSWERS[0]


def test_health_describes_the_model(client):
    expected = {"status": "ok", "classes": ["sain", "lésion"], "threshold": 0.5}
    assert client.get("/health").json() == expected


def test_the_docs_need_no_other_host(client):
    page = client.get("/", follow_redirects=True).text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert links and all(re.match(r"/\w", link) and client.get(link).is_success for link in links)
    operation = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "multipart/form-data" in operation["requestBody"]["content"]
    assert set(operation["responses"]) == {"200", "400", "413"}


def test_a_busy_port_is_a_plain_message(client, folder):
    done = run_bitnas("serve", "model.onnx", "--port", client.base_url.port, cwd=folder, expect=2)
    assert done.stderr.endswith("already in use. Choose another --port.\n")
