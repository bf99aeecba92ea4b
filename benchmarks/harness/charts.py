"""The charts of docs/benchmarks.md."""

import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import overview
from benchmarks.cases.sweep import ELEMENTS

OURS, PEER, EAGER = "#1b6ca8", "#e08e2b", "#a0a0a0"

Row = dict[str, Any]


def draw_cases(results: Row, path: Path) -> None:
    families = overview.by_family(results["cases"])
    figure = Figure(figsize=(8, 1.2 + 0.33 * len(families)), layout="constrained")
    axes = figure.subplots()
    for shift, label, peer, colour in [
        (-0.14, "over the fastest peer", "", OURS),
        (0.14, "over eager torch", "eager", EAGER),
    ]:
        dots = [
            (overview.lead(case, peer), row + shift)
            for row, cases in enumerate(families.values())
            for case in cases
        ]
        axes.plot(*zip(*dots, strict=True), ".", c=colour, alpha=0.7, label=label)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(families)), list(families))
    axes.set(xscale="log", ylim=(len(families) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"times as fast, on an {results['card']}. Each dot is a case.")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def draw_sweep(results: Row, path: Path) -> None:
    figure = Figure(figsize=(9, 1 + len(results["sweep"])), layout="constrained")
    grid = figure.subplots(len(results["sweep"]) // 2, 2, sharex=True, sharey=True, squeeze=False)
    for axes, (name, shapes) in zip(grid.flat, results["sweep"].items(), strict=True):
        for label, colour in [("cudacourse", OURS), ("eager", EAGER)]:
            speeds = [shape["megabytes"] / shape[label] for shape in shapes]
            axes.plot([shape["columns"] for shape in shapes], speeds, ".-", c=colour, label=label)
        axes.axhline(results["copy_gb_per_s"] / 1000, color="black", linewidth=0.8, label="copy")
        axes.set(title=name, xscale="log", ylim=(0, 1.1e-3 * results["copy_gb_per_s"]))
    figure.supxlabel(f"columns of a matrix of {ELEMENTS:,} elements, {results['card']}")
    figure.supylabel("TB/s read and written")
    figure.legend(handles=axes.lines, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def draw_density(results: Row, path: Path) -> None:
    figure = Figure(figsize=(9, 1 + 1.2 * len(results["density"])), layout="constrained")
    grid = figure.subplots(
        len(results["density"]) // 2, 2, sharex=True, sharey="row", squeeze=False
    )
    for axes, (name, points) in zip(grid.flat, results["density"].items(), strict=True):
        percents = [100 * point["density"] for point in points]
        for label, colour in [("cudacourse", OURS), ("eager", EAGER), ("CUB", PEER)]:
            if label in points[0]:
                axes.plot(percents, [point[label] for point in points], ".-", c=colour, label=label)
        axes.set(title=name)
        axes.update_datalim([(0, 0)])
    figure.supxlabel(f"% kept, {results['card']}")
    figure.supylabel("microseconds (lower is faster)")
    figure.legend(handles=grid[0, 0].lines, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def draw_survey(results: Row, path: Path) -> None:
    """A dot for each problem, and a bar at each operator's geometric mean."""
    names = list(dict.fromkeys(row["operator"] for row in results["rows"]))
    figure = Figure(figsize=(9, 1.2 + 0.16 * len(names)), layout="constrained")
    grid = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, kind in zip(grid, ("forward", "training"), strict=True):
        for place, name in enumerate(names):
            rows = [r for r in results["rows"] if (r["operator"], r["pass"]) == (name, kind)]
            for label, colour, shift in [("eager", EAGER, 0.18), ("cudacourse", OURS, -0.18)]:
                if ratios := [row[label] / row["floor"] for row in rows]:
                    axes.plot(ratios, [place + shift] * len(rows), ".", c=colour, ms=3, label=label)
                    axes.plot(
                        statistics.geometric_mean(ratios), place + shift, "|", c="black", ms=5
                    )
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=kind, xscale="log", ylim=(len(names) - 0.3, -0.7))
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.grid(axis="y", linewidth=0.3)
    figure.supxlabel(f"time ÷ floor, {results['card']} (left is faster)")
    figure.legend(
        handles=grid[0].lines[2::-2],
        loc="outside upper center",
        ncols=2,
        frameon=False,
        markerscale=3,
    )
    figure.savefig(path, dpi=100)


def draw_timeline(results: Row, path: Path) -> None:
    stages = results["host"]["timeline"]
    figure = Figure(figsize=(8, 2.2), layout="constrained")
    axes = figure.subplots()
    for row, (spans, colour) in enumerate(zip(stages.values(), [OURS, "black", PEER], strict=True)):
        # Neighbours alternate in shade, so that each chunk shows.
        for half, alpha in [(spans[::2], 1), (spans[1::2], 0.6)]:
            axes.broken_barh(half, (row - 0.4, 0.8), color=colour, alpha=alpha, linewidth=0.3)
    axes.set_yticks(range(len(stages)), list(stages))
    axes.invert_yaxis()
    axes.set_xlabel(f"milliseconds, {results['card']}")
    figure.savefig(path, dpi=110)


def draw_lesson(ladders: dict[str, dict[str, float]], card: str, path: Path) -> None:
    heights = [len(rungs) for rungs in ladders.values()]
    figure = Figure(
        figsize=(7, 0.4 + 0.55 * len(heights) + 0.24 * sum(heights)), layout="constrained"
    )
    grid = figure.subplots(len(ladders), height_ratios=heights, squeeze=False)
    for axes, (title, rungs) in zip(grid.flat, ladders.items(), strict=True):
        colours = [OURS if rung == "cudacourse" else EAGER for rung in rungs]
        bars = axes.barh(list(rungs), list(rungs.values()), color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set(title=title, xticks=[], xlim=(0, 1.15 * max(rungs.values())))
        axes.invert_yaxis()
    figure.supxlabel(f"microseconds, {card} (shorter is faster)", fontsize="medium")
    figure.savefig(path, dpi=100)
