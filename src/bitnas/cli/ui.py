from typing import Annotated

from typer import Option

from bitnas.cli.listening import LOOPBACK, listen, listen_from


def ui(
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="[default: 5000, or the next free one]"),
    ] = None,
) -> None:
    """Browse this folder's runs and models in MLflow's UI."""
    from bitnas.tracking.ui import run_ui

    run_ui(lambda: listen_from(5000) if port is None else listen(LOOPBACK, port))
