"""Runs the routes on a port."""

import logging
import socket
import sys
import threading

import uvicorn

from bitnas.serving.app import create_app
from bitnas.serving.current import CurrentModel
from bitnas.serving.monitoring import Monitor

_GRACE_SECONDS = 5  # Docker kills a container ten seconds after SIGTERM.


def run_server(
    current: CurrentModel, monitor: Monitor, listener: socket.socket, *, follow: bool
) -> None:
    """Serve until interrupted."""
    # It logs each malformed form, which the answer already explains to the one who sent it.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        create_app(current, monitor),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    host, port, *_ = listener.getsockname()
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(
        f"Serving {current.served.title} on {url} (API docs at /docs). Ctrl-C stops it. Try:\n"
        f"  curl --data-binary @image.png {url}/predict",
        file=sys.stderr,
    )
    if follow:
        threading.Thread(target=current.follow, daemon=True).start()
    uvicorn.Server(config).run([listener])
