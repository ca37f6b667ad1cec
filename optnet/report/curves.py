"""Latency and accepted load, against offered load and over time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from optnet.report.plot_files import WIDTH, drawing, legend_below, line_style, tidy
from optnet.simulator.point import Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, Sequence[Point]]
MARKERS = "os^Dvp<>"
HEADROOM = 3  # times the highest steady latency


def plot_latency(curves: Curves, path: str | Path, title: str = "") -> None:
    """Plot each named sweep into an SVG, PNG or PDF file.

    Hollow marks are points that did not reach a steady state, and crosses are deadlocks.
    """
    with drawing(Path(path), (WIDTH, 6)) as figure:
        latency, accepted = map(tidy, figure.subplots(2, sharex=True))
        keys = []
        for index, points in enumerate(curves.values()):
            ordered = sorted(points, key=lambda point: point.offered or point.accepted)
            style = line_style(index)
            style.update(marker=MARKERS[index % len(MARKERS)], markersize=5)
            keys += latency.plot([], [], **style)
            _draw_curve(latency, ordered, "latency", style)
            _draw_curve(accepted, ordered, "accepted", style)
        latency.set_ylabel("latency (cycles)")
        if any(point.latency > 0 for points in curves.values() for point in points):
            latency.set_yscale("log")
            _cut_above_steady(latency, curves)
            _plain_ticks(latency)
        accepted.set(ylabel="accepted load", xlim=(0, None), ylim=(0, None))
        accepted.set_xlabel("offered load (flits per host per cycle); hollow: not steady")
        legend_below(figure, keys, curves)
        if title:
            figure.suptitle(title, fontsize="medium")


def plot_timelines(curves: Curves, path: Path, title: str, change_at: int | None) -> None:
    """Draw latency, accepted load and the share misrouted over time, for each point of each
    routing. A dotted line marks the cycle `change_at`."""
    with drawing(path, (7, 6.5)) as figure:
        panels = list(map(tidy, figure.subplots(3, sharex=True)))
        timelines = {
            f"{name}, load {point.offered:g}": point.timeline
            for name, points in curves.items()
            for point in points
        }
        labels = {
            "latency": "latency (cycles)",
            "accepted": "accepted load",
            "misrouted": "share misrouted",
        }
        for axes, (field, label) in zip(panels, labels.items(), strict=True):
            for index, timeline in enumerate(timelines.values()):
                axes.plot(timeline.cycle, getattr(timeline, field), **line_style(index))
            axes.set(ylabel=label, ylim=(0, None))
            if change_at is not None:
                axes.axvline(change_at, color="grey", linestyle=":")
        panels[0].legend(panels[0].lines[: len(timelines)], list(timelines), frameon=False)
        panels[-1].set_xlabel("cycle of delivery, from the end of the warm-up")
        figure.suptitle(title)


def _plain_ticks(axes: "Axes") -> None:
    """Label a logarithmic axis with plain numbers. Its default labels are formulas, and those are
    switched off."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = axes.get_ylim()
    is_wide = high > 5 * low  # Else those marks are too few.
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)) if is_wide else MaxNLocator(5))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter("")


def _cut_above_steady(axes: "Axes", curves: Curves) -> None:
    """End the latency axis a little above the steady points, but keep the start of every curve.

    Past saturation, latency says only how long the run was.
    """
    points = [point for curve in curves.values() for point in curve]
    shown = [point.latency for point in points if point.steady]
    shown += [
        np.fmin.reduce([point.latency for point in curve]) for curve in curves.values() if curve
    ]
    if (top := HEADROOM * np.fmax.reduce(shown, initial=0)) > 0:
        axes.set_ylim(top=min(top, axes.get_ylim()[1]))


def _draw_curve(axes: "Axes", points: Sequence[Point], figure: str, style: dict[str, Any]) -> None:
    """Draw one field of `points`, named by `figure`, against the offered load, with its intervals
    and marks."""
    offered = np.array([point.offered or point.accepted for point in points])
    values = np.array([getattr(point, figure) for point in points])
    steady = np.array([point.steady for point in points])
    stuck = np.array([point.deadlock for point in points])
    intervals = np.where(steady, [getattr(point, f"{figure}_interval") for point in points], 0)
    colour = style["color"]
    axes.errorbar(offered, values, intervals, color=colour, linestyle=style["linestyle"], lw=1.3)
    faces = [colour if is_steady else "white" for is_steady in steady[~stuck]]
    axes.scatter(
        offered[~stuck],
        values[~stuck],
        22,
        faces,
        marker=style["marker"],
        edgecolors=colour,
        zorder=3,
    )
    axes.scatter(offered[stuck], values[stuck], 50, colour, marker="x", zorder=3)
