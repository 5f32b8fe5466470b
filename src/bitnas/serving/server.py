"""Runs the routes on a port."""

import logging
import socket
import sys

import uvicorn

from bitnas.model.classifier import Classifier
from bitnas.serving.app import create_app


def run_server(classifier: Classifier, title: str, listener: socket.socket) -> None:
    """Serve until interrupted."""
    # It logs each malformed form, which the answer already explains to the one who sent it.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(create_app(classifier), log_level="warning", access_log=False)
    host, port, *_ = listener.getsockname()
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(
        f"Serving {title} on {url} (API docs at /docs). Ctrl-C stops it. Try:\n"
        f"  curl --data-binary @image.png {url}/predict",
        file=sys.stderr,
    )
    uvicorn.Server(config).run([listener])
