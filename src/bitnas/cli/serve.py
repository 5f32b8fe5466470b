from typing import Annotated

from typer import Option

from bitnas.cli.listening import LOOPBACK, listen
from bitnas.cli.options import Model


def serve(
    model: Model,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 admits other machines, with no password.")
    ] = LOOPBACK,
) -> None:
    """Answer POST /predict over HTTP."""
    from bitnas.serving.server import run_server
    from bitnas.tracking.loading import load_with_provenance

    stored = load_with_provenance(model)
    with listen(host, port) as listener:
        run_server(stored.classifier, stored.title, listener)
