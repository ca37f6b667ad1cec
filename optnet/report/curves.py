"""Latency and accepted load against offered load."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from optnet.evaluators.simulator.point import Point
from optnet.report.figure_files import save_figure


def plot_latency(curves: Mapping[str, Sequence[Point]], path: str | Path, title: str = "") -> None:
    """Plot each named sweep into an SVG, PNG or PDF file.

    Hollow marks are points that did not reach a steady state, and crosses are deadlocks.
    """
    with matplotlib.rc_context({"text.parse_math": False}):  # a $ in a name stays a $
        figure = Figure(figsize=(9, 3.8), layout="constrained")
        latency, accepted = figure.subplots(1, 2, sharex=True)
        for index, (name, points) in enumerate(curves.items()):
            ordered = sorted(points, key=lambda point: point.offered or point.accepted)
            _draw(latency, ordered, "latency", name, f"C{index}")
            _draw(accepted, ordered, "accepted", name, f"C{index}")
        latency.set(ylabel="latency (cycles)", yscale="log")
        accepted.set(ylabel="accepted load", xlim=(0, None), ylim=(0, None))
        latency.legend(latency.containers, list(curves), frameon=False)
        figure.suptitle(title)
        figure.supxlabel(
            "offered load (flits per host per cycle); hollow: not steady", fontsize="medium"
        )
        save_figure(figure, Path(path))


def _draw(axes: Axes, points: Sequence[Point], figure: str, name: str, colour: str) -> None:
    offered = np.array([point.offered or point.accepted for point in points])
    values = np.array([getattr(point, figure) for point in points])
    steady = np.array([point.steady for point in points])
    stuck = np.array([point.deadlock for point in points])
    intervals = np.where(steady, [getattr(point, f"{figure}_interval") for point in points], 0)
    axes.errorbar(offered, values, intervals, color=colour, label=name)
    faces = [colour if is_steady else "white" for is_steady in steady[~stuck]]
    axes.scatter(offered[~stuck], values[~stuck], 25, faces, edgecolors=colour, zorder=3)
    axes.scatter(offered[stuck], values[stuck], 50, colour, marker="x", zorder=3)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
