"""How many flows share the busiest link in each phase of a collective."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.network.traffic.phases import Phases
from optnet.report.plot_files import drawing, line_style, tidy
from optnet.report.short_names import short_names
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import flows_on_channels, paths_taken

MOST_COUNTS = 50_000_000


def busiest_by_phase(design: TableRouting, phases: Phases) -> Array:
    fabric, counted = design.fabric, np.ones(len(phases.source), bool)
    if len(phases.first) * len(fabric.channel_rates) > MOST_COUNTS:
        raise InputError(f"past {MOST_COUNTS:,} for phases x links it takes too much memory.")
    design.require_complete()
    ports = paths_taken(design.path_ports, phases)
    flows = flows_on_channels(fabric, ports, phases, counted) / len(ports)
    return (flows / fabric.channel_rates).max(axis=1, initial=1)


def plot_phases(flows: Mapping[str, Array], path: Path) -> None:
    with drawing(path, (6, 4)) as figure:
        axes = tidy(figure.subplots())
        for index, values in enumerate(flows.values()):
            axes.step(np.arange(len(values)) + 1, values, where="mid", **line_style(index))
        axes.legend(axes.lines, short_names(list(flows)), frameon=False)
        axes.set(xlabel="phase", ylabel="flows on the busiest link, over its rate", ylim=(0, None))
