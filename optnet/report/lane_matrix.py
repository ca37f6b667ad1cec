"""The lane that each pair of hosts takes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.report.plot_files import WIDTH, drawing
from optnet.routing.by_table import TableRouting

MOST_HOSTS = 400


def lane_rows(design: TableRouting, by_name: bool) -> Iterator[tuple[object, object, str, int]]:
    """Source, destination, part of the route and lane, for the hosts that are drawn."""
    names = design.fabric.host_names if by_name else range(design.fabric.host_count)
    for part, lanes in _lanes_by_part(design, np.arange(min(len(names), MOST_HOSTS))).items():
        yield from ((names[a], names[b], part, lanes[a, b]) for a, b in np.argwhere(lanes >= 0))


def draw_lanes(design: TableRouting, path: Path) -> None:
    """One matrix where a route keeps its lane; else one for each part of a dragonfly's routes."""
    from matplotlib import colormaps  # slow to import
    from matplotlib.colors import ListedColormap

    rule, count = design.lane_rule, design.fabric.host_count
    hosts = np.arange(min(count, MOST_HOSTS))
    parts = _lanes_by_part(design, hosts)
    columns, lanes = min(2, len(parts)), rule.lane_count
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
    """-1 where a route lacks that part."""
    fabric = design.fabric
    ports, rule = (design.ports, design.lane_rule)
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
