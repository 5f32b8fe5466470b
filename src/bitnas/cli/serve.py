from functools import partial
from pathlib import Path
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
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Append a line of JSON a request; - is stdout.")
    ] = None,
) -> None:
    """Answer POST /predict over HTTP. Serving NAME follows its champion."""
    from bitnas.serving.current import CurrentModel
    from bitnas.serving.monitoring import Monitor
    from bitnas.serving.server import run_server
    from bitnas.tracking.loading import load_to_run, title_of

    current = CurrentModel(partial(title_of, model), load_to_run)
    with listen(host, port) as listener:
        run_server(current, Monitor(log), listener, follow=current.served.title != model)
