import json
import re
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from bitnas.cli import options

if TYPE_CHECKING:
    from bitnas.tracking.listing import Listed

_COLUMNS = ("version", "alias", "test F1", "AUC", "parameters", "latency", "data", "commit", "date")


def versions(
    name: Annotated[
        str, Argument(metavar="NAME", help="A registered model. NAME/3 tells how that was made.")
    ],
    as_json: options.Json = False,
) -> None:
    """List a model's versions: scores, size, latency, data and aliases."""
    from bitnas.tracking.listing import list_versions

    name, *chosen = re.split("[/@]", name, maxsplit=1)
    which = [int(text) if text.isdecimal() else text for text in chosen]
    listed = list_versions(name, *which)
    if as_json:
        print(json.dumps([each.as_json() for each in listed], indent=2))
        return
    rows = [_COLUMNS, *map(_row, listed)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if which:
        print("", *_how_made(listed[0]), sep="\n")
    elif any(each.git_dirty for each in listed):
        print(
            f"\n+ has changes on top of that commit. `bitnas versions {name}/N` says what it ran."
        )


def _row(version: "Listed") -> tuple[str, ...]:
    def shown(pattern: str) -> str:
        try:
            return pattern.format(**version.metrics)
        except KeyError:
            return "-"

    return (
        str(version.version),
        ", ".join(version.aliases) or "-",
        shown("{test_f1:.3f} ({test_f1_low:.3f} to {test_f1_high:.3f})"),
        shown("{test_auc:.3f}"),
        shown("{parameters:,.0f}"),
        shown("{latency_ms:.3g} ms"),
        (version.dvc_hash or "-")[:8],
        (version.git_commit or "-")[:8] + "+" * bool(version.git_dirty),
        version.created[:16].replace("T", " "),
    )


def _how_made(version: "Listed") -> list[str]:
    from bitnas.tracking.origin import commit_with

    lines = [f"Command: {version.command or 'see the report of its run'}"]
    if version.git_commit:
        changes = ", with uncommitted changes" if version.git_dirty else ""
        lines.append(f"Commit: {version.git_commit}{changes}")
    for part, md5 in (("images", version.dvc_hash), ("labels", version.labels_dvc_hash)):
        if md5:
            commit = commit_with(md5)
            lines += [
                f"The {part}: {md5}, "
                + (f"first in commit {commit}" if commit else "in no commit"),
                f'  echo "outs: [{{md5: {md5}, hash: md5, path: old-{part}}}]" > old-{part}.dvc',
                f"  dvc checkout old-{part}.dvc  # or dvc pull, if DVC has stored them",
            ]
    return lines
