"""Arguments and options that several commands share. Their defaults live in the settings model."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="A folder, zip or .npz of labelled images.")]
Model = Annotated[
    str,
    Argument(metavar="MODEL", help="NAME (its champion), NAME/3, an MLflow URI or an .onnx file."),
]
Labels = Annotated[
    Path | None, Option(help="A CSV, xlsx or JSON table of images and their labels.")
]
Positive = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="A class to detect against the rest. Repeatable."),
]
Negative = Annotated[
    list[str] | None, Option(metavar="CLASS", help="The good class: detect all others. Repeatable.")
]
GroupPattern = Annotated[
    str | None,
    Option(metavar="REGEX", help="Finds the patient or document in a file name; kept on one side."),
]
TestFraction = Annotated[
    float | None, Option(help="Share held out where the data has no test split. [default: 0.2]")
]
ImageSize = Annotated[int | None, Option(metavar="N", help="Resize every image to N x N pixels.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Name = Annotated[
    str | None, Option(metavar="NAME", help="Of the experiment and the model. [default: DATA's]")
]
Seed = Annotated[int | None, Option(metavar="N", help="The test split ignores it. [default: 0]")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Trainings at once. [default: one a core]")
]
Device = Annotated[
    str | None, Option(metavar="D", help="cpu, cuda, cuda:1 or mps. [default: a GPU if any]")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster's workers.")
]

Command = Callable[..., None]


def _column(purpose: str) -> Any:
    return Annotated[str | None, Option(metavar="C", help=purpose)]


_LABELLING = {
    "labels": Labels,
    "positive": Positive,
    "negative": Negative,
    "group_pattern": GroupPattern,
    "exclude": Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Leave out these paths or classes. Repeatable."),
    ],
    "skip_unreadable": Annotated[
        bool | None, Option("--skip-unreadable", help="Go on without broken or missing images.")
    ],
    "image_column": _column("The table's column that names the images."),
    "label_column": _column("The column of labels, or a level of folders: folder2."),
    "group_column": _column("The column of patients or the like, or none."),
    "split_column": _column("The column of train, val and test, or none."),
}


def with_data_options(command: Command) -> Command:
    """Give a command the options that say how to read the data. It gets them as `**reading`."""
    *own, _ = inspect.signature(command).parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(name, keyword, default=None, annotation=kind)
        for name, kind in _LABELLING.items()
    ]
    changed: Any = command
    changed.__signature__ = inspect.Signature([*own, *added])
    changed.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return command
