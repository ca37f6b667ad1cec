"""Latency and accepted load, against offered load and over time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from optnet.evaluators.simulator.point import Point
from optnet.report.figure_files import drawing, tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, Sequence[Point]]


def plot_latency(curves: Curves, path: str | Path, title: str = "") -> None:
    """Plot each named sweep into an SVG, PNG or PDF file.

    Hollow marks are points that did not reach a steady state, and crosses are deadlocks.
    """
    with drawing(Path(path), (9, 3.8)) as figure:
        latency, accepted = map(tidy, figure.subplots(1, 2, sharex=True))
        for index, points in enumerate(curves.values()):
            ordered = sorted(points, key=lambda point: point.offered or point.accepted)
            _draw(latency, ordered, "latency", f"C{index}")
            _draw(accepted, ordered, "accepted", f"C{index}")
        latency.set(ylabel="latency (cycles)", yscale="log")
        _plain_ticks(latency)
        accepted.set(ylabel="accepted load", xlim=(0, None), ylim=(0, None))
        latency.legend(latency.containers, list(curves), frameon=False)
        figure.suptitle(title)
        figure.supxlabel(
            "offered load (flits per host per cycle); hollow: not steady", fontsize="medium"
        )


def plot_timelines(curves: Curves, path: Path, title: str, change_at: int | None) -> None:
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
            for timeline in timelines.values():
                axes.plot(timeline.cycle, getattr(timeline, field))
            axes.set(ylabel=label, ylim=(0, None))
            if change_at is not None:
                axes.axvline(change_at, color="grey", linestyle=":")
        panels[0].legend(panels[0].lines[: len(timelines)], list(timelines), frameon=False)
        panels[-1].set_xlabel("cycle of delivery, from the end of the warm-up")
        figure.suptitle(title)


def _plain_ticks(axes: "Axes") -> None:
    """The default labels of a logarithmic axis are formulas, and those are switched off."""
    from matplotlib.ticker import LogLocator

    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter("")


def _draw(axes: "Axes", points: Sequence[Point], figure: str, colour: str) -> None:
    offered = np.array([point.offered or point.accepted for point in points])
    values = np.array([getattr(point, figure) for point in points])
    steady = np.array([point.steady for point in points])
    stuck = np.array([point.deadlock for point in points])
    intervals = np.where(steady, [getattr(point, f"{figure}_interval") for point in points], 0)
    axes.errorbar(offered, values, intervals, color=colour)
    faces = [colour if is_steady else "white" for is_steady in steady[~stuck]]
    axes.scatter(offered[~stuck], values[~stuck], 25, faces, edgecolors=colour, zorder=3)
    axes.scatter(offered[stuck], values[stuck], 50, colour, marker="x", zorder=3)
