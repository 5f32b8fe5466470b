"""The tables of benchmarks.quality. `results` holds a list of runs by contender and by split."""

from collections import Counter
from itertools import product
from statistics import fmean

from benchmarks.datasets import SPLITS, SUMMED
from benchmarks.results import origin, print_table, stored

FIRST_RELEASE = "first-release"
RIVALS = ("resnet-10m", "dinov2", FIRST_RELEASE)
TIMED = [*SUMMED, "trash"]
METRICS = {"trash": ("f1", "accuracy"), "pneumonia_official": ("f1", "accuracy")}
BUSY = 0.25
THEIR_SEEDS = 3  # for splits with few test images


def kept_runs(contenders, folder):
    results = {}
    for contender, name, seed in product(contenders, SPLITS, range(THEIR_SEEDS)):
        if run := stored(f"{name}-{contender}-{seed}", folder):
            results.setdefault(contender, {}).setdefault(name, []).append(run)
    return results


def score(runs, figure="f1"):
    return fmean(run["test"][f"test_{figure}"] for run in runs)


def errors(by_split, names):
    return sum(1 - score(by_split[name]) for name in names)


def seconds(by_split, names):
    return fmean(fmean(run["seconds"] for run in by_split[name]) for name in names)


def print_standings(results):
    if not results:
        print("There are no results yet.")
        return
    _print_scores(results)
    _print_sums(results)
    _print_times(results)
    print()
    for contender, by_split in results.items():
        runs = [(name, run) for name, each in by_split.items() for run in each]
        for source, count in Counter(origin(run) for _, run in runs).items():
            print(f"- {contender}, {count} of {len(runs)} runs: {source}")
        for name, run in runs:
            if run.get("busy_before", 0) > BUSY:
                print(f"  - On {name}, the machine was {run['busy_before']:.0%} busy beforehand.")
            if run.get("recipe", {}).get("inside") is False:
                print(f"  - On {name}, the best value was at the edge of the grid.")


def _print_scores(results):
    def cell(contender, name, metric):
        if not (runs := results[contender].get(name)):
            return ""
        value, low, high = (score(runs, metric + end) for end in ("", "_low", "_high"))
        rivals = [score(results[r][name], metric) for r in RIVALS if name in results.get(r, {})]
        seeds = f", {len(runs)} seeds" if len(runs) > 1 else ""
        mark = " †" if high < max(rivals, default=0) else ""
        return f"{value:.3f} ({low:.3f} to {high:.3f}){seeds}{mark}"

    rows = [
        [name if metric == "f1" else f"{name}, {metric}", *(cell(c, name, metric) for c in results)]
        for name in SPLITS
        for metric in METRICS.get(name, ["f1"])
    ]
    print_table(["F1 and its 95% interval", *results], (row for row in rows if any(row[1:])))
    print(f"\n† The best of {', '.join(RIVALS)} is above this interval.")


def _print_sums(results):
    def of_splits(text, names):
        return (
            text if len(names) == len(SUMMED) else f"{text} ({len(names)} of {len(SUMMED)} splits)"
        )

    def ratio(ours, theirs):
        shared = [name for name in SUMMED if name in ours and name in theirs]
        if not errors(theirs, shared):
            return ""
        return of_splits(f"{errors(ours, shared) / errors(theirs, shared):.2f}", shared)

    def row(contender, by_split):
        names = [name for name in SUMMED if name in by_split]
        runs = [run for each in by_split.values() for run in each]
        latencies = [run["latency_ms"] for run in runs if run.get("latency_ms")]
        return [
            contender,
            of_splits(f"{errors(by_split, names):.3f}", names) if names else "",
            *(ratio(by_split, results[rival]) for rival in rivals),
            f"{seconds(by_split, by_split):.0f} s",
            f"{max(run['parameters'] for run in runs):,}",
            f"{max(latencies):.3g} ms" if latencies else "",
            f"{max(run['peak_megabytes'] for run in runs):,.0f} MB",
        ]

    rivals = [rival for rival in RIVALS if rival in results]
    costs = ["Mean time", "Most parameters", "Most latency", "Peak memory"]
    print_table(
        ["Contender", "Summed 1 - F1", *(f"Over {rival}'s" for rival in rivals), *costs],
        (row(*each) for each in results.items()),
    )


def _print_times(results):
    """Each peer at its fewest errors, against the quickest search that makes no more."""
    rows = []
    for peer in ("resnet", "dinov2"):
        lengths = [each for each in results if each.startswith(peer)]
        searches = [each for each in ("15s", "30s", "1m", "2m", "default") if each in results]
        names = [n for n in TIMED if all(n in results[each] for each in lengths + searches)]
        if not (lengths and searches and names):
            continue
        points = {
            c: (errors(results[c], names), seconds(results[c], names)) for c in lengths + searches
        }
        theirs = min(lengths, key=points.get)
        as_good = [each for each in searches if points[each][0] <= points[theirs][0]]
        ours = min(as_good, key=lambda each: points[each][1], default=min(searches, key=points.get))
        sides = ["{}: {:.3f} in {:.0f} s".format(each, *points[each]) for each in (theirs, ours)]
        sooner = f"{points[theirs][1] / points[ours][1]:.1f}x" if as_good else "not reached"
        rows.append([*sides, sooner, f"{len(names)} of {len(TIMED)}"])
    if rows:
        print_table(["A peer's summed errors", "The search", "Sooner", "Splits"], rows)
