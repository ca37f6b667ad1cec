"""A bar for each design: alone, or in a group for each job or distance."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.quantities import number
from optnet.report.plot_files import WIDTH, drawing, legend_below, tidy
from optnet.report.short_names import short_names

HATCHES = ("", "///", "...", "xxx")
MOST_GROUPS = 60


def plot_bars(
    lengths: Mapping[str, Array], groups: Sequence[object], down: str, across: str, path: Path
) -> None:
    """Of the first MOST_GROUPS. The bars lie, so that every group has room for its name."""
    names = short_names(list(map(str, groups[:MOST_GROUPS])))
    places, height = np.arange(len(names)), 0.8 / len(lengths)
    with drawing(path, (WIDTH, 2 + len(names) * max(0.2, 0.08 * len(lengths)))) as figure:
        axes, keys = tidy(figure.subplots()), []
        for index, values in enumerate(lengths.values()):
            offset, hatch = (index + 0.5) * height - 0.4, HATCHES[index % len(HATCHES)]
            style: dict[str, Any] = {"hatch": hatch, "edgecolor": "white", "linewidth": 0}
            keys.append(axes.barh(places + offset, values[: len(names)], height, **style)[0])
        axes.set_yticks(places, names)
        axes.set(xlabel=across, ylabel=down, ylim=(len(names) - 0.5, -0.5))
        legend_below(figure, keys, lengths)


def plot_designs(
    figures: Mapping[str, tuple[float, float]], ours: Collection[str], across: str, path: Path
) -> None:
    """Each design's value, with its interval."""
    values, intervals = np.array(list(figures.values())).T
    colours = ["C0" if name in ours else "0.7" for name in figures]
    with drawing(path, (WIDTH, 0.9 + 0.3 * len(figures))) as figure:
        axes, places = tidy(figure.subplots()), np.arange(len(figures))
        bars = axes.barh(places, values, 0.7, xerr=intervals, color=colours)
        labels = (number(*pair).partition(" +/-")[0] for pair in figures.values())
        axes.bar_label(bars, list(labels), padding=3)
        axes.set_yticks(places, short_names(list(figures)))
        axes.margins(x=0.25)
        axes.locator_params("x", nbins=4)
        axes.invert_yaxis()
        axes.set_xlabel(across)
