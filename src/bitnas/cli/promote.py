import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bitnas.cli.options import Json, with_data_options


@with_data_options
def promote(
    name: Annotated[str, Argument(metavar="NAME", help="The model, or a version: NAME/3.")],
    version: Annotated[
        int | None, Option(metavar="N", help="The candidate. [default: the newest]")
    ] = None,
    data: Annotated[
        Path | None, Option(help="Compare on these images, not on the stored test predictions.")
    ] = None,
    metric: Annotated[
        str, Option(metavar="M", help="What decides: f1, accuracy, recall, auc and so on.")
    ] = "f1",
    dry_run: Annotated[bool, Option("--dry-run", help="Judge, but change nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Promote whatever the comparison says.")] = False,
    rollback: Annotated[bool, Option("--rollback", help="Undo the last promotion.")] = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Make a version the champion, if it is at least as good. Exits 1 on a refusal."""
    from bitnas.coordinator import promotion

    verdict = promotion.promote(
        name,
        version=version,
        data=data,
        metric=metric,
        force=force,
        dry_run=dry_run,
        rollback=rollback,
        **reading,
    )
    print(json.dumps(verdict.as_json()) if as_json else verdict)
    if verdict.refused:
        print("--force promotes it all the same.", file=sys.stderr)
        raise Exit(1)
