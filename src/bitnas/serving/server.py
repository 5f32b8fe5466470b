"""Runs the routes on a port."""

import socket
import sys

import uvicorn

from bitnas.errors import UserError
from bitnas.model.classifier import Classifier
from bitnas.serving.app import create_app


def run_server(classifier: Classifier, host: str, port: int) -> None:
    """Serve until interrupted."""
    config = uvicorn.Config(create_app(classifier), log_level="warning", access_log=False)
    with _listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        url = f"http://{address}:{listener.getsockname()[1]}"
        print(
            f"Serving on {url} (API docs at /docs). Ctrl-C stops it. Try:\n"
            f"  curl --data-binary @image.png {url}/predict",
            file=sys.stderr,
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Bound here and not by uvicorn, so that a busy port is a plain message."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    # asyncio skips this on sockets it did not make, which delays each answer by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
