"""The command line: arguments in, output out.

Each command is a function in the module of its name. It imports what it needs when it runs,
so that `--help` stays instant.
"""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from bitnas.errors import BitnasError

COMMANDS = (
    "demo",
    "inspect",
    "search",
    "predict",
    "evaluate",
    "review",
    "explain",
    "promote",
    "threshold",
    "versions",
    "export",
    "serve",
    "ui",
    "compare",
    "init",
    "stage",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("bitnas", version("bitnas"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _skip_last_collection() -> None:
    # Triton, which timm brings in, would print every object of its own as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Most of a command's objects are imported modules, which collections only scan in vain.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    os.environ.setdefault(
        "PILLOW_BLOCKS_MAX", "16"
    )  # Reusing memory saves a tenth on large photos.
    app = typer.Typer(
        help="Find, train, test and register a classifier for your labelled images.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    # Typer builds a validator for each option of every command that it is given.
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        app.command(name)(getattr(import_module(f"{__name__}.{name}"), name))
    try:
        app(prog_name="bitnas")
    except BitnasError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        sys.exit(f"Error: {error}")
