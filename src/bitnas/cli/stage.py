from typing import Annotated, Literal

from typer import Argument

Verb = Literal["fetch", "prepare", "search", "evaluate", "promote"]


def stage(
    verb: Annotated[Verb, Argument(metavar="VERB", help="The stage's name in dvc.yaml.")],
    dataset: Annotated[str, Argument(metavar="DATASET", help="A dataset's key in params.yaml.")],
) -> None:
    """Run one stage of the pipeline, as `dvc repro` does."""
    from bitnas.pipeline import stages
    from bitnas.pipeline.experiments import join_the_project

    join_the_project(dataset)
    if verb == "search":
        from bitnas.cli.live import live_progress

        with live_progress() as observer:
            lines = stages.search(dataset, observer)
    else:
        lines = getattr(stages, verb)(dataset)
    print(*lines, sep="\n")
