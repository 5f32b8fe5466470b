"""The page's charts, as SVG. Users' names stay out of them, in the HTML captions."""

from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, Formatter, LogLocator, MaxNLocator, NullLocator

from bitnas.model.metrics import metric_title
from bitnas.report.confusion import Confusion
from bitnas.report.curves import positives_by_threshold, reliability
from bitnas.report.style import BLUE, FAINT, GREEN, INK, ORANGE, house_style
from bitnas.report.summary import SearchSummary, TrialPoint

_WIDE = (5.3, 3.2)
_SQUARE = (3.5, 3.3)
_COLOURS = {"scratch": BLUE, "pretrained": GREEN, "stopped early": FAINT}
# More points than this are drawn as one picture, which does not grow with their number.
_MOST_MARKERS = 300


def draw_charts(summary: SearchSummary, confusion: Confusion) -> dict[str, bytes]:
    """Every chart that the search has the data for, by name."""
    scored = [trial for trial in summary.trials if trial.outcome != "failed"]
    sizes = [(float(trial.parameters), trial) for trial in scored]
    latencies = [(trial.latency_ms, trial) for trial in scored if trial.latency_ms]
    with house_style():
        charts = {
            "convergence": _convergence(summary, scored),
            "size": _cost(summary, sizes, "Parameters", EngFormatter(sep="")),
            "calibration": _calibration(summary),
        }
        if latencies:
            charts["latency"] = _cost(summary, latencies, "Milliseconds an image", "{x:g}")
        if summary.task.binary and confusion.totals.all():
            charts["roc"] = _roc(summary, confusion)
            charts["precision_recall"] = _precision_recall(summary, confusion)
        return {name: _svg(axes) for name, axes in charts.items()}


def _convergence(summary: SearchSummary, trials: list[TrialPoint]) -> Axes:
    axes = _trials(summary, [(trial.number, trial) for trial in trials], "Trial")
    numbers = [trial.number for trial in summary.trials]
    axes.step(numbers, summary.best_so_far, where="post", color=INK, linewidth=1.4)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return axes


def _cost(
    summary: SearchSummary,
    costs: list[tuple[float, TrialPoint]],
    title: str,
    ticks: Formatter | str,
) -> Axes:
    costs = sorted(costs, key=lambda pair: (pair[0], -pair[1].f1))
    axes = _trials(summary, costs, f"{title} (log scale)")
    least, most = costs[0][0], costs[-1][0]
    axes.set_xscale("log")
    # The margin leaves at least two ticks in view, however alike the costs are.
    axes.set_xlim(least / 2.5, most * 2.5)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 50 * least else (1,)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(ticks)
    whole = [(cost, trial.f1) for cost, trial in costs if trial.outcome != "stopped early"]
    x, scores = np.reshape(whole, (-1, 2)).T
    axes.step(x, np.maximum.accumulate(scores), where="post", color=INK, linewidth=1.4)
    return axes


def _trials(summary: SearchSummary, placed: list[tuple[float, TrialPoint]], x_label: str) -> Axes:
    # With latencies, three charts share the row.
    inches = _SQUARE if any(trial.latency_ms for trial in summary.trials) else _WIDE
    axes = _axes(inches, x_label, f"Validation {metric_title('f1', binary=summary.task.binary)}")
    points = np.array([(x, trial.f1) for x, trial in placed])
    kinds = np.array([t.outcome if t.outcome in _COLOURS else t.family for _, t in placed])
    many = len(placed) > _MOST_MARKERS
    size, alpha = (3, 0.45) if many else (6, 0.8)
    for kind, colour in reversed(_COLOURS.items()):
        axes.plot(
            *points[kinds == kind].T, "o", c=colour, ms=size, mew=0, alpha=alpha, rasterized=many
        )
    shipped = np.isin([t.number for _, t in placed], [n.trial.number for n in summary.networks])
    axes.plot(*points[shipped].T, "*", color=ORANGE, ms=17, mec="white", zorder=3, clip_on=False)
    # A narrower range would make noise look like progress; and F1 ends at 1.
    low, high = points[:, 1].min(), points[:, 1].max()
    axes.set_ylim(max(low - 0.03, -0.02), min(high + 0.03, 1.005))
    return axes


def _roc(summary: SearchSummary, confusion: Confusion) -> Axes:
    axes = _unit_square("Share of negatives flagged", "Recall", baseline=(0, 1))
    true, false = positives_by_threshold(summary.labels, summary.probabilities)
    axes.plot(np.r_[0, false / false[-1]], np.r_[0, true / true[-1]], color=BLUE)
    _mark_threshold(axes, *confusion.counts[:, 1] / confusion.totals)
    return axes


def _precision_recall(summary: SearchSummary, confusion: Confusion) -> Axes:
    share = float(summary.labels.mean())
    axes = _unit_square("Recall", "Precision", baseline=(share, share))
    true, false = positives_by_threshold(summary.labels, summary.probabilities)
    precision = true / (true + false)
    axes.step(np.r_[0, true / true[-1]], np.r_[precision[0], precision], where="pre", color=BLUE)
    if flagged := confusion.counts[:, 1].sum():
        _mark_threshold(axes, confusion.counts[1, 1] / true[-1], confusion.counts[1, 1] / flagged)
    return axes


def _calibration(summary: SearchSummary) -> Axes:
    if summary.task.binary:
        axes = _unit_square("Predicted probability", "Share that is positive", baseline=(0, 1))
        events = summary.labels
    else:
        axes = _unit_square("Probability of the answer", "Share that is right", baseline=(0, 1))
        events = (summary.called == summary.labels).astype(np.int64)
    predicted, observed, counts = reliability(
        events, summary.task.confidence(summary.probabilities)
    )
    axes.plot(predicted, observed, color=BLUE, linewidth=1, alpha=0.4)
    area = np.maximum(260 * counts / counts.max(), 10)
    axes.scatter(predicted, observed, area, BLUE, edgecolors="white", zorder=3, clip_on=False)
    return axes


def _mark_threshold(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", color=ORANGE, ms=9, mec="white", clip_on=False)


def _unit_square(x_label: str, y_label: str, baseline: tuple[float, float]) -> Axes:
    axes = _axes(_SQUARE, x_label, y_label)
    axes.plot((0, 1), baseline, "--", color=FAINT, linewidth=1.2)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    return axes


def _axes(inches: tuple[float, float], x_label: str, y_label: str) -> Axes:
    # Fixed margins: a layout engine would draw every chart twice.
    width, height = inches
    box = (0.66 / width, 0.46 / height, 1 - 0.82 / width, 1 - 0.6 / height)
    return Figure(inches).add_axes(box, xlabel=x_label, ylabel=y_label)


def _svg(axes: Axes) -> bytes:
    buffer = BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="svg", dpi=110, metadata={"Date": None})
    return buffer.getvalue()
