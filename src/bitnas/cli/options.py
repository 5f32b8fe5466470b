"""Arguments and options that several commands share. Their defaults live in the settings model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="A folder, zip or .npz of labelled images.")]
Model = Annotated[
    str,
    Argument(metavar="MODEL", help="NAME (its champion), NAME/3, an MLflow URI or an .onnx file."),
]
Labels = Annotated[
    Path | None, Option(help="A CSV, TSV or xlsx of image, label and optionally group, split.")
]
Positive = Annotated[str | None, Option(metavar="CLASS", help="The class to detect.")]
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
