"""Plots that show what designs achieve: bars, link loads, phases of a collective, and lanes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import number
from optnet.report.plot_files import WIDTH, drawing, legend_below, line_style, short_names, tidy
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import flows_on_channels, paths_taken
from optnet.traffic.phases import Phases

HATCHES = ("", "///", "...", "xxx")
MOST_GROUPS = 60
MOST_COUNTS = 50_000_000
MOST_HOSTS_IN_MATRIX = 400


def plot_bars(
    lengths: Mapping[str, Array], groups: Sequence[object], down: str, across: str, path: Path
) -> None:
    """Draw a group of bars for each of the first `MOST_GROUPS` groups, with a bar for each design
    in `lengths`.

    The bars lie, so that every group has room for its name. `down` and `across` label the axes.
    """
    names = short_names(list(map(str, groups[:MOST_GROUPS])))
    places = np.arange(len(names))
    height = 0.8 / len(lengths)
    with drawing(path, (WIDTH, 2 + len(names) * max(0.2, 0.08 * len(lengths)))) as figure:
        axes = tidy(figure.subplots())
        keys = []
        for index, values in enumerate(lengths.values()):
            offset = (index + 0.5) * height - 0.4
            hatch = HATCHES[index % len(HATCHES)]
            style: dict[str, Any] = {"hatch": hatch, "edgecolor": "white", "linewidth": 0}
            keys.append(axes.barh(places + offset, values[: len(names)], height, **style)[0])
        axes.set_yticks(places, names)
        axes.set(xlabel=across, ylabel=down, ylim=(len(names) - 0.5, -0.5))
        legend_below(figure, keys, lengths)


def plot_load_profiles(loads: Mapping[str, Array], unit: str, path: Path) -> None:
    """Draw each design's channel loads as a curve, from the hottest channel to the coolest."""
    with drawing(path, (WIDTH, 4)) as figure:
        axes = tidy(figure.subplots())
        for index, values in enumerate(loads.values()):
            shares = np.linspace(0, 100, len(values) + 1)
            axes.step(
                shares,
                np.sort(np.append(values, values.max()))[::-1],
                where="pre",
                **line_style(index),
            )
        legend_below(figure, axes.lines, loads)
        axes.set(xlabel="directed links, hottest first (%)", ylabel=fill(unit, 36), ylim=(0, None))


def plot_designs(
    figures: Mapping[str, tuple[float, float]], ours: Collection[str], across: str, path: Path
) -> None:
    """Draw a bar for each design's value, with its interval. The designs named in `ours` are
    coloured."""
    values, intervals = np.array(list(figures.values())).T
    colours = ["C0" if name in ours else "0.7" for name in figures]
    with drawing(path, (WIDTH, 0.9 + 0.3 * len(figures))) as figure:
        axes = tidy(figure.subplots())
        places = np.arange(len(figures))
        bars = axes.barh(places, values, 0.7, xerr=intervals, color=colours)
        labels = (number(*pair).partition(" +/-")[0] for pair in figures.values())
        axes.bar_label(bars, list(labels), padding=3)
        axes.set_yticks(places, short_names(list(figures)))
        axes.margins(x=0.25)
        axes.locator_params("x", nbins=4)
        axes.invert_yaxis()
        axes.set_xlabel(across)


def busiest_by_phase(design: TableRouting, phases: Phases) -> Array:
    """For each phase of a collective, the flows on its busiest channel, divided by that channel's
    rate. It is at least 1."""
    fabric = design.fabric
    counted = np.ones(len(phases.source), bool)
    if len(phases.first) * len(fabric.channel_rates) > MOST_COUNTS:
        raise InputError(f"past {MOST_COUNTS:,} for phases x links it takes too much memory.")
    design.require_complete()
    ports = paths_taken(design.path_ports, phases)
    flows = flows_on_channels(fabric, ports, phases, counted) / len(ports)
    return (flows / fabric.channel_rates).max(axis=1, initial=1)


def plot_phases(flows: Mapping[str, Array], path: Path) -> None:
    """Draw each design's `flows` by phase. Each has a panel of its own, since their lines would lie
    on each other."""
    with drawing(path, (WIDTH, 0.9 + 1.05 * len(flows))) as figure:
        panels = figure.subplots(len(flows), sharex=True, sharey=True, squeeze=False)[:, 0]
        for index, (name, values) in enumerate(
            zip(short_names(list(flows)), flows.values(), strict=True)
        ):
            axes = tidy(panels[index])
            edges = np.arange(len(values) + 1) + 0.5
            axes.stairs(values, edges, fill=True, color=f"C{index}")
            axes.set_title(f"{name}: {values.mean():.2f} in the mean", loc="left", size="medium")
        figure.supylabel("flows on the busiest link, over its rate", size="medium")
        panels[-1].set(xlabel="phase", ylim=(0, None))


def lane_rows(design: TableRouting, by_name: bool) -> Iterator[tuple[object, object, str, int]]:
    """Yield the source, destination, part of the route and lane for each pair of the hosts that
    `draw_lanes` shows."""
    names = design.fabric.host_names if by_name else range(design.fabric.host_count)
    for part, lanes in _lanes_by_part(
        design, np.arange(min(len(names), MOST_HOSTS_IN_MATRIX))
    ).items():
        yield from ((names[a], names[b], part, lanes[a, b]) for a, b in np.argwhere(lanes >= 0))


def draw_lanes(design: TableRouting, path: Path) -> None:
    """Draw the lane of each pair of hosts: as one matrix where a route keeps its lane, and else one
    for each part of a dragonfly's routes."""
    from matplotlib import colormaps  # slow to import
    from matplotlib.colors import ListedColormap

    rule = design.lane_rule
    count = design.fabric.host_count
    hosts = np.arange(min(count, MOST_HOSTS_IN_MATRIX))
    parts = _lanes_by_part(design, hosts)
    columns = min(2, len(parts))
    lanes = rule.lane_count
    palette = np.concatenate(
        [
            colormaps[name](range(size))
            for name, size in (("tab10", 10), ("tab20b", 20), ("Set3", 2))
        ]
    )
    colours = ListedColormap(palette[:lanes])
    with drawing(path, (WIDTH, 4.8)) as figure:
        panels = figure.subplots(columns, columns, sharex=True, sharey=True, squeeze=False).ravel()
        for axes, (title, matrix) in zip(panels, parts.items(), strict=True):
            shown = np.ma.masked_less(matrix, 0)
            image = axes.imshow(shown, colours, vmin=-0.5, vmax=lanes - 0.5, interpolation="none")
            axes.set_title(title, fontsize="medium")
            axes.locator_params(integer=True)
        part = f" (the first {len(hosts)} of {count:,})" if len(hosts) < count else ""
        figure.supxlabel(f"destination host{part}", fontsize="medium")
        figure.supylabel("source host", fontsize="medium")
        figure.colorbar(image, ax=panels, ticks=range(lanes), label="lane", shrink=0.6)


def _lanes_by_part(design: TableRouting, hosts: Array) -> dict[str, Array]:
    """For each part of a route, by its title, a matrix of the lanes between `hosts`. It has -1
    where a route lacks that part."""
    fabric = design.fabric
    ports = design.ports
    rule = design.lane_rule
    levels = rule.levels[np.ix_(rule.source_class[hosts], rule.target_class[hosts])].astype(int)
    switch, target = np.broadcast_arrays(fabric.host_switch[hosts, None], hosts)
    if rule.is_end_to_end:
        return {"the whole route": np.where(switch == switch.T, -1, levels)}
    lanes = np.full((3, *levels.shape), -1)
    channels = fabric.channels
    kind_in = crossed = np.zeros(levels.shape, int)
    while (moving := (channel := channels.at[switch, ports[target, switch]]) >= 0).any():
        lane = rule.turn_lanes[levels, kind_in, rule.port_kind[switch, ports[target, switch]]]
        part = np.where(fabric.is_global[channel], 1, 2 * crossed)
        lanes[part[moving], *np.nonzero(moving)] = lane[moving]
        switch = np.where(moving, channels.target[channel], switch)
        crossed = np.minimum(part, 1)
        kind_in = rule.port_kind[switch, channels.port[channels.reverse[channel]]]
    titles = "first local hop", "global hop", "last local hop"
    return {"from the host": rule.entry_lanes[levels], **dict(zip(titles, lanes, strict=True))}
