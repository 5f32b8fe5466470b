"""The paper's comparison of samplers, written as Markdown, CSV and a figure."""

import csv
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bitnas.report.convergence import draw_convergence, quartiles
from bitnas.report.ranking import LEVEL, Contest, Scores, hold_contests
from bitnas.report.verdict import display_name, verdict
from bitnas.storage import drafting, write_whole

_TABLE_4_HEADER = (
    *("Sampler", "Runs", "Minimum", "Maximum", "Mean", "Median", "Deviation"),
    *("Test mean", "Test deviation", "Test of best run"),
)
_CONTEST_HEADER = ("Pair", "Won-tied-lost", "Mean difference", "p", "Holm's p", "Better")
# An underscore inside a word is harmless, and common in names.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")


@dataclass
class RunOutcome:
    sampler: str
    run: int  # run k has the same seed and split for every sampler
    best_so_far: list[float]  # validation F1 after each trial; not empty
    test_f1: float | None


@dataclass
class Comparison:
    files: list[Path]
    markdown: str
    metrics: dict[str, float]


def write_comparison(
    outcomes: list[RunOutcome], folder: Path, *, title: str, notes: list[str]
) -> Comparison:
    """Samplers appear in the order of their first outcome. `title` and `notes` are plain text."""
    runs: dict[str, list[RunOutcome]] = {outcome.sampler: [] for outcome in outcomes}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.run):
        runs[outcome.sampler].append(outcome)
    table = {sampler: _table_4_row(own) for sampler, own in runs.items()}
    scores = _scores(runs)
    contests = {measure: hold_contests(own) for measure, own in scores.items()}
    bands = quartiles({sampler: [run.best_so_far for run in own] for sampler, own in runs.items()})

    sheets = {
        "summary.csv": [{"sampler": sampler, **row} for sampler, row in table.items()],
        "runs.csv": [
            {
                "sampler": run.sampler,
                "run": run.run,
                "trials": len(run.best_so_far),
                "validation_f1": run.best_so_far[-1],
                "test_f1": run.test_f1,
            }
            for own in runs.values()
            for run in own
        ],
        "rank_tests.csv": [
            {"measure": f"{measure}_f1", **asdict(contest)}
            for measure, own in contests.items()
            for contest in own
        ],
        "convergence.csv": [
            {"sampler": sampler, "trials": trial, "q1": low, "median": median, "q3": high}
            for sampler, band in bands.items()
            for trial, (low, median, high) in enumerate(band.T.tolist(), 1)
        ],
    }
    page, figure = folder / "comparison.md", folder / "convergence.png"
    markdown = _markdown(title, notes, table, scores, contests, figure.name)
    write_whole(page, markdown.encode())
    draw_convergence(bands, figure)
    return Comparison(
        [page, figure, *(_write_csv(folder / name, rows) for name, rows in sheets.items() if rows)],
        markdown,
        _metrics(table, contests),
    )


def _scores(runs: dict[str, list[RunOutcome]]) -> dict[str, Scores]:
    validation = {name: {run.run: run.best_so_far[-1] for run in own} for name, own in runs.items()}
    test = {
        name: tested
        for name, own in runs.items()
        if (tested := {run.run: run.test_f1 for run in own if run.test_f1 is not None})
    }
    return {"validation": validation, "test": test} if test else {"validation": validation}


def _table_4_row(runs: list[RunOutcome]) -> dict[str, float | None]:
    best = [run.best_so_far[-1] for run in runs]
    tested = [run.test_f1 for run in runs if run.test_f1 is not None]
    return {
        "runs": len(runs),
        "minimum": min(best),
        "maximum": max(best),
        "mean": statistics.fmean(best),
        "median": statistics.median(best),
        "deviation": statistics.stdev(best) if len(best) > 1 else None,
        "test_mean": statistics.fmean(tested) if tested else None,
        "test_deviation": statistics.stdev(tested) if len(tested) > 1 else None,
        # Picked by validation F1: the highest test score would be a choice made on the test set.
        "test_of_best_run": runs[best.index(max(best))].test_f1,
    }


def _metrics(
    table: dict[str, dict[str, float | None]], contests: dict[str, list[Contest]]
) -> dict[str, float]:
    return {
        f"{sampler}_{column}": value
        for sampler, row in table.items()
        for column, value in row.items()
        if value is not None
    } | {
        f"{contest.sampler}_vs_{contest.rival}_{measure}_holm_p": contest.holm_p
        for measure, own in contests.items()
        for contest in own
    }


def _markdown(
    title: str,
    notes: list[str],
    table: dict[str, dict[str, float | None]],
    scores: dict[str, Scores],
    contests: dict[str, list[Contest]],
    figure: str,
) -> str:
    blocks = [
        f"# {_as_text(title)}",
        *(f"**On {name} F1.** {verdict(scores[name], contests[name])}" for name in scores),
        "\n".join(f"- {_as_text(note)}" for note in notes),
        "## Best F1 of each run",
        _table(_TABLE_4_HEADER, (_table_4_cells(sampler, row) for sampler, row in table.items())),
        "Minimum to deviation are the paper's Table 4, on the validation F1 that the samplers "
        "maximise; being the best of many trials, it is optimistic. The test columns score each "
        "run's winner on images that the search never saw. The best run is the first with the "
        "highest validation F1.",
        "## Convergence",
        f"![Best validation F1 against trials]({figure})",
        "Lines are medians, and each band holds the middle half of the runs.",
    ]
    for measure, own in contests.items():
        if own:
            blocks += [
                f"## Rank test on {measure} F1",
                _table(_CONTEST_HEADER, map(_contest_cells, own)),
            ]
    if any(contests.values()):
        blocks.append(
            "Wilcoxon's exact two-sided signed-rank test on runs paired by seed, with Holm's "
            f"correction over the rows of each table, at the {LEVEL:.0%} level. A pair that "
            "cannot be told apart is not shown to be equal: more runs might separate it."
        )
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table_4_cells(sampler: str, row: dict[str, float | None]) -> list[str]:
    runs, *scores = row.values()
    cells = ["n/a" if score is None else f"{score:.4f}" for score in scores]
    return [display_name(sampler), str(runs), *cells]


def _contest_cells(contest: Contest) -> list[str]:
    return [
        f"{display_name(contest.sampler)} against {display_name(contest.rival)}",
        f"{contest.wins}-{contest.ties}-{contest.losses}",
        f"{contest.mean_difference:+.4f}",
        f"{contest.p:.3g}",
        f"{contest.holm_p:.3g}",
        display_name(contest.better) if contest.better else "cannot tell",
    ]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded into columns, because the Markdown is also read in a terminal."""
    lines = [header, *rows]
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, widths)])} |"
        for name, *cells in lines
    )


def _as_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _write_csv(path: Path, rows: list[dict[str, object]]) -> Path:
    with drafting(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
