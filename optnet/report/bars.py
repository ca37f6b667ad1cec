"""A group of bars for each job or distance, with a bar for each design."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from optnet.compiling.kernels import Array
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
