"""How many flows share the busiest link in each phase of a collective."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.report.plot_files import WIDTH, drawing, tidy
from optnet.report.short_names import short_names
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import flows_on_channels, paths_taken
from optnet.traffic.phases import Phases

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
    """A panel for each design, since their lines would lie on each other."""
    with drawing(path, (WIDTH, 0.9 + 1.05 * len(flows))) as figure:
        panels = figure.subplots(len(flows), sharex=True, sharey=True, squeeze=False)[:, 0]
        for index, (name, values) in enumerate(
            zip(short_names(list(flows)), flows.values(), strict=True)
        ):
            axes, edges = tidy(panels[index]), np.arange(len(values) + 1) + 0.5
            axes.stairs(values, edges, fill=True, color=f"C{index}")
            axes.set_title(f"{name}: {values.mean():.2f} in the mean", loc="left", size="medium")
        figure.supylabel("flows on the busiest link, over its rate", size="medium")
        panels[-1].set(xlabel="phase", ylim=(0, None))
