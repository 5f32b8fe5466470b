import json
import os
import re
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from bitnas.model.classifier import Classifier
from bitnas.serving.uploads import MAX_UPLOAD_BYTES
from bitnas.tracking.versions import Versions
from tests.graphs import build_graph
from tests.serving.tools import encode, running
from tests.support import BITNAS, draw_images, free_port, run_bitnas
from tests.tracking.tools import add_version, open_run

GRAPH = build_graph(filters=4, classes=("sain", "lésion"), blank_below=76)
FILES = [encode(image) for image in draw_images(np.arange(24) % 2, size=40)]
NAMED = {"model": "model.onnx", "version": None}
ANSWERS = [
    {"label": each.label, "probability": each.probability, "unfamiliar": each.unfamiliar, **NAMED}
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
    command = [*BITNAS, "serve", "model.onnx", "--port", port, "--log", "requests.log"]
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


def test_several_files_get_a_list_and_a_bad_one_costs_only_itself(client):
    files = [("file", (f"{index}.png", file)) for index, file in enumerate([*FILES, b"text"])]
    *good, bad = client.post("/predict", files=files).json()
    assert good == [{"image": f"{index}.png", **each} for index, each in enumerate(ANSWERS)]
    assert bad["image"] == "24.png" and "is not a PNG" in bad["error"]
    assert client.post("/predict/batch", files=files[:1]).json() == good[:1]


def test_each_class_probability_comes_if_asked(client):
    answer = client.post("/predict?probabilities=true", content=FILES[0]).json()
    positive = ANSWERS[0]["probability"]
    assert answer["probabilities"] == pytest.approx({"sain": 1 - positive, "lésion": positive})


def test_a_body_too_large_for_memory_gets_the_same_answer(client):
    padded = FILES[0] + bytes(3 * 2**20)
    pieces = (padded[start : start + 50_000] for start in range(0, len(padded), 50_000))
    for parts in ({"content": padded}, {"content": pieces}, {"files": {"file": padded}}):
        assert client.post("/predict", **parts).json() == ANSWERS[0]


def test_many_large_uploads_at_once_take_little_memory(client):
    def sample(name):
        return samples(client)[name, ()]

    def upload(_):
        body = [FILES[0], *[bytes(2**20)] * 16]
        answer = client.post("/predict", content=iter(body)).json()
        return answer, sample("process_resident_memory_bytes")

    clients, before = 16 + 4 * os.cpu_count(), sample("process_resident_memory_bytes")
    with ThreadPoolExecutor(clients) as pool:
        answers, sizes = zip(*pool.map(upload, range(clients)), strict=True)
    assert list(answers) == [ANSWERS[0]] * clients
    assert max(sizes) - before < clients / 2 * 16 * 2**20


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = (sample for family in families for sample in family.samples)
    return Counter({(each.name, (*each.labels.values(),)): each.value for each in found})


def test_metrics_and_the_log_count_what_was_answered(client, folder):
    before = samples(client)
    answers = client.post("/predict", files=[("file", ("a\n.png", file)) for file in FILES]).json()
    client.post("/predict", content=b"")
    added = samples(client) - before
    assert added["bitnas_requests_total", ("200",)] == added["bitnas_requests_total", ("400",)] == 1
    assert added["bitnas_request_seconds_count", ()] == 2
    for label, count in Counter(each["label"] for each in ANSWERS).items():
        assert added["bitnas_predictions_total", (label, "model.onnx", "")] == count
    unfamiliar = sum(each["unfamiliar"] for each in ANSWERS)
    assert added["bitnas_unfamiliar_total", ("model.onnx", "")] == unfamiliar > 0
    assert 0 < samples(client)["bitnas_unfamiliar_share", ()] < 1
    lines = map(json.loads, (folder / "requests.log").read_text().splitlines()[-2:])
    assert [(line["status"], line["answers"]) for line in lines] == [(200, answers), (400, [])]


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
        ({"files": [("file", b"x")] * 1001}, "Too many files"),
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
    expected = {"status": "ok", "classes": ["sain", "lésion"], "threshold": 0.5, **NAMED}
    assert client.get("/health").json() == expected


def test_the_docs_need_no_other_host(client):
    page = client.get("/", follow_redirects=True).text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert links and all(re.match(r"/\w", link) and client.get(link).is_success for link in links)
    operation = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "multipart/form-data" in operation["requestBody"]["content"]
    assert set(operation["responses"]) == {"200", "400", "408", "413", "503"}


def test_a_busy_port_is_a_plain_message(client, folder):
    done = run_bitnas("serve", "model.onnx", "--port", client.base_url.port, cwd=folder, expect=2)
    assert done.stderr.endswith("already in use. Choose another --port.\n")


def test_a_name_follows_its_champion_and_a_stalled_upload_cannot_keep_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, port, log = open_run(), free_port(), tmp_path / "log"
    add_version(run, "one")
    add_version(run, "two", classes=("a", "b", "c"))
    url, classes = f"http://127.0.0.1:{port}", {1: ["negative", "positive"], 2: ["a", "b", "c"]}
    with (
        running([*BITNAS, "serve", "xray", "--port", port], f"{url}/health", log) as server,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):

        def ask_until(version):
            deadline, answer = time.monotonic() + 60, {}
            while answer.get("version") != version:
                answer = client.post("/predict", content=FILES[0]).raise_for_status().json()
                assert answer["model"] == "xray" and answer["label"] in classes[answer["version"]]
                assert time.monotonic() < deadline
            assert client.get("/health").json()["classes"] == classes[version]
            assert f"<title>xray/{version} " in client.get("/docs").text
            assert client.get("/openapi.json").json()["info"]["version"] == str(version)

        ask_until(1)
        Versions(run.store, "xray").promote(2, "a test")
        ask_until(2)
        Versions(run.store, "xray").roll_back()
        ask_until(1)

        with socket.create_connection(("127.0.0.1", port)) as stalled:
            stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nhalf")
            ask_until(1)
            server.terminate()
            server.wait(60)
            assert b" 408 " not in stalled.recv(99)  # It did not sit out the upload's own limit.
    assert "Traceback" not in log.read_text()
