from typing import Annotated

from typer import Option

from bitnas.cli.listening import LOOPBACK, listen


def ui(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 5000,
) -> None:
    """Browse this folder's runs and models in MLflow's UI."""
    from bitnas.tracking.ui import run_ui

    run_ui(lambda: listen(LOOPBACK, port))
