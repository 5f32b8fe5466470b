"""The command line: arguments in, output out.

Each command is a function in the module of its name. It imports what it needs when it runs,
so that `--help` stays instant.
"""

import atexit
import gc
import sys
from importlib import import_module

import typer

from bitnas.errors import BitnasError

COMMANDS = (
    "demo",
    "inspect",
    "search",
    "predict",
    "evaluate",
    "promote",
    "threshold",
    "export",
    "serve",
    "ui",
    "compare",
    "init",
    "stage",
)


def main() -> None:
    # Most of a command's objects are imported modules, which collections only scan in vain.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app = typer.Typer(
        help="Find, train, test and register a small CNN for images of two classes.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"{__name__}.{name}"), name))
    try:
        app(prog_name="bitnas")
    except BitnasError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        sys.exit(f"Error: {error}")
