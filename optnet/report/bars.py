"""A group of bars for each job or distance, with a bar for each design."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from optnet.compiling.kernels import Array
from optnet.report.plot_files import drawing, tidy
from optnet.report.short_names import short_names

HATCHES = ("", "///", "...", "xxx")
MOST_TICKS = 24
CHARACTERS_ACROSS = 50


def plot_bars(
    heights: Mapping[str, Array], ticks: Sequence[object], across: str, up: str, path: Path
) -> None:
    places, width = np.arange(len(ticks)), 0.8 / len(heights)
    with drawing(path, (6, 4)) as figure:
        axes, keys = tidy(figure.subplots()), []
        for index, values in enumerate(heights.values()):
            offset, hatch = (index + 0.5) * width - 0.4, HATCHES[index % len(HATCHES)]
            style: dict[str, Any] = {"hatch": hatch, "edgecolor": "white", "linewidth": 0}
            keys.append(axes.bar(places + offset, values, width, **style)[0])
        stride = -(-len(ticks) // MOST_TICKS)
        labels = list(map(str, ticks[::stride]))
        is_crowded = len(labels) * max(map(len, labels)) > CHARACTERS_ACROSS
        axes.set_xticks(places[::stride], labels, rotation=90 * is_crowded)
        axes.set(xlabel=across, ylabel=up)
        names = short_names(list(heights))
        figure.legend(keys, names, loc="outside lower center", ncols=3, frameon=False)
