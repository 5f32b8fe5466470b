"""The page of a search: one HTML file that loads nothing and runs no script."""

import math
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import EngFormatter

from bitnas.model.metrics import Estimate, metric_title
from bitnas.report import glossary
from bitnas.report.charts import draw_charts
from bitnas.report.confusion import Confusion, Pair
from bitnas.report.summary import Pictures, SearchSummary
from bitnas.report.thumbnails import LARGE, SMALL, thumbnail

MOST_MISTAKES = 300
_MOST_PAIRS = 6
_PICTURES_A_PAIR = 4
_MOST_GENERATIONS_SHOWN = 20


@dataclass(frozen=True)
class _Shown:
    name: str
    label: str
    called: str
    probability: float
    picture: str
    heat_map: str | None


def render_report(summary: SearchSummary) -> str:
    confusion = Confusion(summary.labels, summary.called, len(summary.classes))
    page = (
        environment()
        .get_template("page.html")
        .render(
            search=summary,
            binary=summary.task.binary,
            f1_title=metric_title("f1", binary=summary.task.binary),
            metrics=_metrics(summary),
            guess=_best_guess(summary),
            confusion=confusion,
            charts=draw_charts(summary, confusion),
            outcomes=Counter(trial.outcome for trial in summary.trials),
            families=Counter(trial.family for trial in summary.trials),
            bits_by_field=Counter(bit.rsplit("_", 1)[0] for bit in summary.bits),
            generations=_generations(summary.bit_probabilities),
            mistakes=_show(summary, summary.mistakes[:MOST_MISTAKES], heat_maps=True),
            most_mistakes=MOST_MISTAKES,
            pairs=[] if summary.task.binary else _pairs(summary, confusion.pairs[:_MOST_PAIRS]),
            glossary=glossary,
        )
    )
    # A file name that is not UTF-8 holds surrogates, which could not be saved.
    return page.encode(errors="replace").decode()


def _metrics(summary: SearchSummary) -> dict[str, Estimate]:
    """NaN stands for a value or an interval that the page leaves out."""
    scores = summary.task.score(summary.labels, summary.probabilities, summary.threshold)
    if summary.evaluation:
        unknown = dict.fromkeys(scores, Estimate(math.nan, math.nan, math.nan))
        return unknown | summary.evaluation.metrics
    # Images that chose the winner give a biased score, which an interval would only dress up.
    return {name: Estimate(value, math.nan, math.nan) for name, value in scores.items()}


def _best_guess(summary: SearchSummary) -> tuple[str, int]:
    """The one answer that scores best if it is always given, and its number of images."""
    counts = np.bincount(summary.labels, minlength=2)
    label = 1 if summary.task.binary else int(counts.argmax())
    return summary.classes[label], int(counts[label])


def _show(summary: SearchSummary, positions: list[int], *, heat_maps: bool = False) -> list[_Shown]:
    def shown(pictures: Pictures, at: int) -> _Shown:
        row = pictures.rows[at]
        attention = pictures.attention.get(at) if heat_maps else None
        return _Shown(
            pictures.names[row],
            summary.classes[summary.labels[at]],
            summary.classes[summary.called[at]],
            float(summary.probabilities[at].max()),
            thumbnail(pictures.images[row], SMALL if attention is None else LARGE),
            None if attention is None else thumbnail(pictures.images[row], LARGE, attention),
        )

    return [shown(summary.pictures, at) for at in positions] if summary.pictures else []


def _pairs(
    summary: SearchSummary, pairs: list[Pair]
) -> list[tuple[Pair, list[_Shown], list[_Shown]]]:
    """With each pair, its worst mistakes and the clearest true image of the class they got."""
    labels, called, found = summary.labels, summary.called, []
    for pair in pairs:
        wrong = [
            at for at in summary.mistakes if (labels[at], called[at]) == (pair.true, pair.called)
        ]
        right = np.flatnonzero((labels == pair.called) & (called == pair.called))
        clearest = right[np.argsort(-summary.probabilities[right, pair.called])[:1]].tolist()
        found.append((pair, _show(summary, wrong[:_PICTURES_A_PAIR]), _show(summary, clearest)))
    return found


def _generations(probabilities: list[dict[str, float]]) -> dict[int, dict[str, float]]:
    """Evenly spaced generations, the first and the last among them, numbered from 1."""
    if len(probabilities) < 2:  # The first is drawn before anything has been learned.
        return {}
    shown = min(len(probabilities), _MOST_GENERATIONS_SHOWN)
    indices = np.linspace(0, len(probabilities) - 1, shown).round().astype(int).tolist()
    return {index + 1: probabilities[index] for index in indices}


def environment() -> Environment:
    pages = Environment(
        loader=PackageLoader("bitnas.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.tests["finite"] = math.isfinite
    prefixed = EngFormatter(usetex=False, useMathText=False)
    pages.filters.update(
        base64=lambda content: b64encode(content).decode(),
        compact=lambda count: prefixed(float(f"{count:.3g}")),
        count=lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        log2=math.log2,
        number="{:,}".format,
        percent="{:.1%}".format,
        score=lambda value: f"{value:.3f}" if math.isfinite(value) else "n/a",
    )
    return pages
