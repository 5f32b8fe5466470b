"""The page's charts, as SVG. Users' names stay out of them, in the HTML captions."""

from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from bitnas.report.curves import Confusion, positives_by_threshold, reliability
from bitnas.report.style import BLUE, FAINT, INK, ORANGE, house_style
from bitnas.report.summary import SearchSummary, TrialPoint

_WIDE = (5.3, 3.2)
_SQUARE = (3.5, 3.3)


def draw_charts(summary: SearchSummary, counts: Confusion) -> dict[str, bytes]:
    """Every chart that the search has the data for, by name."""
    scored = sorted(
        (trial for trial in summary.trials if trial.outcome != "failed"),
        key=lambda trial: trial.number,
    )
    with house_style():
        charts = {
            "convergence": _convergence(scored, summary.winner),
            "size": _size_against_f1(scored, summary.winner),
            "calibration": _calibration(summary),
        }
        if 0 < summary.labels.sum() < len(summary.labels):
            charts["roc"] = _roc(summary, counts)
            charts["precision_recall"] = _precision_recall(summary, counts)
        return {name: _svg(axes) for name, axes in charts.items()}


def _convergence(trials: list[TrialPoint], winner: int) -> Axes:
    axes = _axes(_WIDE, "Trial", "Validation F1")
    numbers = [trial.number for trial in trials]
    _mark_trials(axes, numbers, trials, winner)
    best = np.maximum.accumulate([trial.f1 for trial in trials])
    axes.step(numbers, best, where="post", color=INK, linewidth=1.4)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return axes


def _size_against_f1(trials: list[TrialPoint], winner: int) -> Axes:
    axes = _axes(_WIDE, "Parameters (log scale)", "Validation F1")
    trials = sorted(trials, key=lambda trial: (trial.parameters, -trial.f1))
    sizes = [trial.parameters for trial in trials]
    axes.set_xscale("log")
    # The margin leaves at least two ticks in view, however alike the sizes are.
    axes.set_xlim(sizes[0] / 2.5, sizes[-1] * 2.5)
    ticks = (1, 2, 5) if sizes[-1] < 50 * sizes[0] else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=ticks))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _mark_trials(axes, sizes, trials, winner)
    best = np.maximum.accumulate([trial.f1 for trial in trials])
    axes.step(sizes, best, where="post", color=INK, linewidth=1.4)
    return axes


def _mark_trials(axes: Axes, x: list[int], trials: list[TrialPoint], winner: int) -> None:
    points = np.column_stack([x, [trial.f1 for trial in trials]])
    stopped = np.array([trial.outcome == "stopped early" for trial in trials])
    won = np.array([trial.number == winner for trial in trials])
    size, alpha = (6, 0.8) if len(trials) <= 200 else (3, 0.45)
    for chosen, colour in ((stopped, FAINT), (~stopped, BLUE)):
        axes.plot(*points[chosen].T, "o", color=colour, ms=size, mew=0, alpha=alpha)
    axes.plot(*points[won].T, "*", color=ORANGE, ms=17, mec="white", zorder=3, clip_on=False)
    # A narrower range would make noise look like progress; and F1 ends at 1.
    low, high = points[:, 1].min(), points[:, 1].max()
    axes.set_ylim(max(low - 0.03, -0.02), min(high + 0.03, 1.005))


def _roc(summary: SearchSummary, counts: Confusion) -> Axes:
    axes = _unit_square("False positive rate", "Recall", baseline=(0, 1))
    true, false = positives_by_threshold(summary.labels, summary.probabilities)
    axes.plot(np.r_[0, false / false[-1]], np.r_[0, true / true[-1]], color=BLUE)
    _mark_threshold(axes, counts.false_positives / false[-1], counts.true_positives / true[-1])
    return axes


def _precision_recall(summary: SearchSummary, counts: Confusion) -> Axes:
    share = float(summary.labels.mean())
    axes = _unit_square("Recall", "Precision", baseline=(share, share))
    true, false = positives_by_threshold(summary.labels, summary.probabilities)
    precision = true / (true + false)
    axes.step(np.r_[0, true / true[-1]], np.r_[precision[0], precision], where="pre", color=BLUE)
    if flagged := counts.true_positives + counts.false_positives:
        _mark_threshold(axes, counts.true_positives / true[-1], counts.true_positives / flagged)
    return axes


def _calibration(summary: SearchSummary) -> Axes:
    axes = _unit_square("Predicted probability", "Share that is positive", baseline=(0, 1))
    predicted, observed, counts = reliability(summary.labels, summary.probabilities)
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
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
