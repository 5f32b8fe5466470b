"""The samplers' progress over their runs, like the paper's Figure 7."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bitnas.report.curves import Floats
from bitnas.report.style import BLUE, INK, ORANGE, house_style
from bitnas.report.verdict import display_name
from bitnas.storage import replacing

_COLOURS = {"bumda": BLUE, "ga": "#12917e", "sa": ORANGE, "ils": "#c2417f", "tpe": "#7a4fc4"}


def quartiles(curves: dict[str, list[list[float]]]) -> dict[str, Floats]:
    """Each sampler's lower quartile, median and upper quartile, as [3, trials].

    A run that ended early, as BUMDA's may, keeps its last score.
    """
    trials = max(len(curve) for runs in curves.values() for curve in runs)
    return {
        sampler: np.percentile(
            [np.pad(curve, (0, trials - len(curve)), "edge") for curve in runs], (25, 50, 75), 0
        )
        for sampler, runs in curves.items()
    }


def draw_convergence(bands: dict[str, Floats], path: Path) -> None:
    """All medians in one panel; beside it a panel each, since six bands in one hide each other."""
    trials = np.arange(1, next(iter(bands.values())).shape[1] + 1)
    with house_style():
        figure = Figure((12, 4.8), layout="constrained")
        columns = math.ceil(len(bands) / 2)
        grid = figure.add_gridspec(2, 1 + columns, width_ratios=[0.75 * columns] + [1] * columns)
        overview = figure.add_subplot(grid[:, 0], xlabel="Trials", ylabel="Best validation F1")
        overview.set_title("Median of the runs", loc="left")
        for index, (sampler, (low, median, high)) in enumerate(bands.items()):
            colour, name = _COLOURS.get(sampler, INK), display_name(sampler)
            line = "--" if sampler == "random" else "-"
            cell = grid[index // columns, 1 + index % columns]
            panel = figure.add_subplot(cell, sharex=overview, sharey=overview)
            panel.set_title(name, loc="left", color=colour)
            panel.fill_between(trials, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
            if "random" in bands and sampler != "random":
                panel.step(trials, bands["random"][1], "--", where="post", color=INK, linewidth=0.9)
            for axes in (overview, panel):
                axes.step(trials, median, line, where="post", color=colour, label=name)
                axes.plot(trials[-1], median[-1], "o", color=colour, ms=4)
        overview.legend(loc="lower right")
        overview.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        # The first few trials score far lower than the rest, and would flatten what follows.
        floor = min(low[len(trials) // 20] for low, _, _ in bands.values())
        ceiling = max(high[-1] for _, _, high in bands.values())
        overview.set_ylim(floor - 0.01, ceiling + 0.01)
        with replacing(path) as file:
            figure.savefig(file, format="png", dpi=130)
