"""Draws errors against time, for the searches and both peers, from the kept results.

python -m benchmarks.quality.chart [docs/errors-against-time.png]
"""

import sys

from matplotlib.figure import Figure

from benchmarks.datasets import SUMMED
from benchmarks.quality.standings import errors, kept_runs, seconds
from benchmarks.results import CHECKOUT, RESULTS
from bitnas.report.style import BLUE, GREEN, ORANGE, house_style

LINES = {
    "Fine-tuned ResNet-18": (ORANGE, "s", ["resnet-30s", "resnet-2m", "resnet-10m"]),
    "DINOv2 and logistic regression": (GREEN, "D", ["dinov2"]),
    "bitnas search": (BLUE, "o", ["15s", "30s", "1m", "2m", "default"]),
}
TICKS = {30: "30 s", 60: "1 min", 120: "2 min", 300: "5 min", 600: "10 min"}


@house_style()
def main():
    names = [each for *_, contenders in LINES.values() for each in contenders]
    results = kept_runs(names, RESULTS / "quality")
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, (colour, marker, contenders) in LINES.items():
        whole = [results[c] for c in contenders if set(SUMMED) <= set(results.get(c, ()))]
        times, sums = ([measure(each, SUMMED) for each in whole] for measure in (seconds, errors))
        axes.plot(times, sums, color=colour, marker=marker, label=label)
    axes.set(xscale="log", xlabel="Mean time of the whole command, on two CPU cores")
    axes.set(
        ylim=(0, 1.1 * axes.get_ylim()[1]), ylabel=f"1 - F1, summed over {len(SUMMED)} datasets"
    )
    axes.set_xticks(list(TICKS), TICKS.values())
    axes.minorticks_off()
    axes.legend(loc="lower left")
    figure.savefig(*sys.argv[1:] or [CHECKOUT / "docs/errors-against-time.png"], dpi=120)


if __name__ == "__main__":
    main()
