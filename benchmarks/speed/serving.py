"""How fast a registered model answers: `serve` against `mlflow models serve`, and `predict`.

Run it in the folder of a search, with the repository on PYTHONPATH:

    python -m benchmarks.speed.serving NAME IMAGE
"""

import argparse
import base64
import json
import os
import selectors
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.serving.tools import running, with_own_scripts
from tests.support import BITNAS, free_port

ROUNDS = 5
ROUND_SECONDS = 2.0


def http_post(route: str, content_type: str, body: bytes) -> bytes:
    head = f"POST {route} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def requests_a_second(port: int, request: bytes, connections: int) -> float:
    """Bare sockets: an HTTP library would take more of the shared cores than the server does."""
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(connections):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, bytearray())
            connection.sendall(request)
        answered, start = 0, time.perf_counter()
        while selector.get_map():
            for key, _ in selector.select():
                connection, reply = key.fileobj, key.data
                reply += connection.recv(65536)
                assert reply.startswith(b"HTTP/1.1 200"), reply
                if not reply.rstrip().endswith(b"}"):
                    continue
                answered += 1
                reply.clear()
                if time.perf_counter() - start < ROUND_SECONDS:
                    connection.sendall(request)
                else:
                    selector.unregister(connection)
        return answered / (time.perf_counter() - start)


def compare_servers(name: str, image: bytes, scratch: Path) -> dict[str, float]:
    """One process each, an image a request, in alternating rounds."""
    ours, theirs = free_port(), free_port()
    stock = [sys.executable, "-m", "mlflow", "models", "serve", "-m", f"models:/{name}@champion"]
    stock += ["--env-manager", "local", "--port", theirs]
    store = os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///mlruns/mlflow.db")
    env = with_own_scripts(MLFLOW_TRACKING_URI=store)
    record = json.dumps({"dataframe_records": [{"image": base64.b64encode(image).decode()}]})
    requests = {
        ours: http_post("/predict", "application/octet-stream", image),
        theirs: http_post("/invocations", "application/json", record.encode()),
    }
    serve = [*BITNAS, "serve", name, "--port", ours]
    ratios = {}
    with (
        running(serve, f"http://127.0.0.1:{ours}/health", scratch / "ours.log"),
        running(stock, f"http://127.0.0.1:{theirs}/health", scratch / "theirs.log", env=env),
    ):
        for connections in (1, 8):
            rounds = [
                [requests_a_second(*target, connections) for target in requests.items()]
                for _ in range(ROUNDS)
            ]
            fast, slow = map(statistics.median, zip(*rounds, strict=True))
            ratios[f"serve_ratio_{connections}"] = round(fast / slow, 2)
            print(f"{connections} at once: serve {fast:.0f}/s, mlflow models serve {slow:.0f}/s")
    return ratios


def time_predict(name: str, images: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of the whole process."""
    start = time.perf_counter()
    process = subprocess.Popen([*BITNAS, "predict", name, images], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def measure_predict(name: str, image: Path, scratch: Path) -> dict[str, float]:
    folder, content, seconds = scratch / "images", image.read_bytes(), {}
    folder.mkdir()
    for count in (1, 5_000, 50_000):
        for index in range(count):
            (folder / f"{index}{image.suffix}").write_bytes(content)
        runs = [time_predict(name, folder) for _ in range(ROUNDS if count == 1 else 1)]
        wall, cpu, megabytes = map(statistics.median, zip(*runs, strict=True))
        seconds[f"predict_seconds_{count}"] = round(wall, 2)
        print(f"predict, {count} images: {wall:.2f} s, {cpu:.2f} CPU s, {megabytes:.0f} MB")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a registered model")
    parser.add_argument("image", type=Path, help="a small image: it is copied 50,000 times")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        figures = compare_servers(arguments.name, arguments.image.read_bytes(), Path(scratch))
        figures |= measure_predict(arguments.name, arguments.image, Path(scratch))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
