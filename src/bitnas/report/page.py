"""The page of a search: one HTML file that loads nothing and runs no script."""

import math
from base64 import b64encode
from collections import Counter

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import EngFormatter

from bitnas.model.metrics import Estimate, score
from bitnas.report.charts import draw_charts
from bitnas.report.curves import confusion
from bitnas.report.summary import SearchSummary
from bitnas.report.thumbnails import draw_thumbnails

_MOST_GENERATIONS_SHOWN = 20


def render_report(summary: SearchSummary) -> str:
    counts = confusion(summary.labels, summary.probabilities, summary.threshold)
    winner = next(trial for trial in summary.trials if trial.number == summary.winner)
    page = (
        _environment()
        .get_template("page.html")
        .render(
            search=summary,
            metrics=_metrics(summary),
            all_positive_f1=score(summary.labels, np.ones_like(summary.probabilities))["f1"],
            counts=counts,
            charts=draw_charts(summary, counts),
            outcomes=Counter(trial.outcome for trial in summary.trials),
            winner=winner,
            bits_by_field=Counter(bit.rsplit("_", 1)[0] for bit in winner.bits),
            generations=_generations(summary.bit_probabilities),
            mistakes=[(mistake, *draw_thumbnails(mistake)) for mistake in summary.mistakes],
        )
    )
    # A file name that is not UTF-8 holds surrogates, which could not be saved.
    return page.encode(errors="replace").decode()


def _metrics(summary: SearchSummary) -> dict[str, Estimate]:
    """NaN stands for a value or an interval that the page leaves out."""
    if summary.evaluation:
        metrics = summary.evaluation.metrics
    else:
        # Images that chose the winner give a biased score, which an interval would only dress up.
        scores = score(summary.labels, summary.probabilities, summary.threshold)
        metrics = {name: Estimate(value, math.nan, math.nan) for name, value in scores.items()}
    unknown = Estimate(math.nan, math.nan, math.nan)
    if summary.labels.all():
        return metrics | {"specificity": unknown, "auc": unknown}
    if not summary.labels.any():
        return metrics | {"f1": unknown, "recall": unknown, "auc": unknown}
    return metrics


def _generations(probabilities: list[dict[str, float]]) -> dict[int, dict[str, float]]:
    """Evenly spaced generations, the first and the last among them, numbered from 1."""
    if len(probabilities) < 2:  # The first is drawn before anything has been learned.
        return {}
    shown = min(len(probabilities), _MOST_GENERATIONS_SHOWN)
    indices = np.linspace(0, len(probabilities) - 1, shown).round().astype(int).tolist()
    return {index + 1: probabilities[index] for index in indices}


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bitnas.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["finite"] = math.isfinite
    prefixed = EngFormatter(usetex=False, useMathText=False)
    environment.filters.update(
        base64=lambda content: b64encode(content).decode(),
        compact=lambda count: prefixed(float(f"{count:.3g}")),
        count=lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        log2=math.log2,
        score=lambda value: f"{value:.3f}" if math.isfinite(value) else "n/a",
    )
    return environment
