"""Downloads, against a server of our own on loopback. No publisher is ever contacted."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bitnas.data.catalogue.download import SourceError
from bitnas.data.catalogue.fetch import fetch_dataset


def make_archive():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("Stenosis608/001_Positive.pgm", b"narrow" * 50_000)
        archive.writestr("Stenosis608/305_Negative.pgm", b"wide")
    return stream.getvalue()


ARCHIVE = make_archive()
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()
ANSWERS = {
    "/good": (200, {"Content-Length": len(ARCHIVE)}, ARCHIVE),
    "/moved": (302, {"Location": "/good"}, b""),
    "/gone": (404, {}, b""),
    "/cut": (200, {"Content-Length": len(ARCHIVE)}, ARCHIVE[:1000]),
    "/cut-without-length": (200, {}, ARCHIVE[:1000]),
    "/flipped": (200, {}, ARCHIVE.replace(b"narrow", b"marrow", 1)),
    "/login-page": (200, {}, b"<html>Please sign in</html>"),
}


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = ANSWERS[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(source, folder, sha256=None, name="stenosis608"):
    fetch_dataset(name, folder, downloads=folder.parent / "downloads", source=source, sha256=sha256)


@pytest.mark.parametrize("sha256", [None, SHA256])
def test_a_download_follows_redirects_shows_progress_and_happens_once(
    server, tmp_path, capsys, sha256
):
    fetch(server.url + "/moved", tmp_path / "first", sha256)
    assert "300.3/300.3 kB" in capsys.readouterr().err
    fetch(server.url + "/moved", tmp_path / "second", sha256)
    assert server.requests == ["/moved", "/good"]
    assert (tmp_path / "second" / "negative" / "305_Negative.pgm").read_bytes() == b"wide"


@pytest.mark.parametrize(
    ("path", "sha256", "message"),
    [
        ("/gone", None, "answered 404"),
        ("/cut", None, "could not be downloaded"),
        ("/cut-without-length", None, "did not give a sound zip"),
        ("/flipped", None, "001_Positive.pgm is damaged"),
        ("/login-page", None, "did not give a sound zip"),
        ("/good", "0" * 64, f"has the sha256 {SHA256}"),
    ],
)
def test_a_bad_download_leaves_no_file(server, tmp_path, path, sha256, message):
    with pytest.raises(SourceError, match=message):
        fetch(server.url + path, tmp_path / "out", sha256)
    assert list(tmp_path.rglob("*")) == [tmp_path / "downloads"]


def test_a_mirror_must_match_the_publishers_checksum(server, tmp_path):
    with pytest.raises(SourceError, match="not 13efc055"):
        fetch(server.url + "/good", tmp_path / "out", name="pneumonia")


def test_a_local_archive_is_checked_when_given_a_checksum(tmp_path):
    archive = tmp_path / "copy.zip"
    archive.write_bytes(ARCHIVE)
    with pytest.raises(SourceError, match=SHA256):
        fetch(str(archive), tmp_path / "out", "0" * 64)
    fetch(str(archive), tmp_path / "out", SHA256.upper())
    assert (tmp_path / "out" / "labels.csv").exists()
