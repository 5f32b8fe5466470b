from typing import Annotated

from typer import Option

from bitnas.cli.options import Model


def serve(
    model: Model,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 admits other machines, with no password.")
    ] = "127.0.0.1",
) -> None:
    """Answer POST /predict over HTTP."""
    from bitnas.serving.server import run_server
    from bitnas.tracking.loading import load

    run_server(load(model), host, port)
