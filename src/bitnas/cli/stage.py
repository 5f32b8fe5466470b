from typing import Annotated, Literal

from typer import Argument

Verb = Literal["fetch", "prepare", "search", "evaluate", "promote"]


def stage(
    verb: Annotated[Verb, Argument(metavar="VERB", help="The stage's name in dvc.yaml.")],
    dataset: Annotated[str, Argument(metavar="DATASET", help="A dataset's key in params.yaml.")],
) -> None:
    """Run one stage of the pipeline, as `dvc repro` does."""
    from bitnas.pipeline.stages import STAGES

    for line in STAGES[verb](dataset):
        print(line)
