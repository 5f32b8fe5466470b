"""The port of `serve` or `ui`. Bound here and not by uvicorn, so that a busy one is explained."""

import socket
from contextlib import suppress

from bitnas.errors import UserError

LOOPBACK = "127.0.0.1"


def listen_from(first: int) -> socket.socket:
    """The first free port on loopback. On macOS, AirPlay has 5000."""
    for port in range(first, min(first + 100, 65536)):
        with suppress(OSError, UserError):
            # macOS would let us bind beside a server on all addresses, and hide that server.
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("", port))
            return listen(LOOPBACK, port)
    return listen(LOOPBACK, 0)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]  # The rest repeats the address.
        options = "--port" if host == LOOPBACK else "--port or --host"
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another {options}."
        ) from None
    # asyncio skips this on sockets it did not make, which delays each answer by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
