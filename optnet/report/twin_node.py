"""A twin-torus node: its two cards, their ports, and the traffic between the ports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from optnet.problems.ndt_ports.cabling import DIRECTIONS
from optnet.report.plot_files import WIDTH, drawing
from optnet.routing.engines.route_counts import crossings
from optnet.routing.engines.twin import TwinRouting

STAYS, CROSSES = "C0", "C1"


def node_rows(nodes: TwinRouting) -> Iterator[tuple[str, str, float]]:
    """Way in, way out and routes, at the node that is drawn."""
    node = crossings(nodes.layout.cards, nodes.route_counts).argmax()
    counts = nodes.route_counts[node % len(nodes.route_counts)]
    names = [_way_name(way, len(nodes.layout.radices)) for way in range(len(counts))]
    names[-2:] = "host of card 0", "host of card 1"
    return ((names[a], names[b], counts[a, b]) for a, b in np.argwhere(counts))


def _way_name(way: int, dimensions: int) -> str:
    return f"dimension {way // 2}, {DIRECTIONS[way % 2]}" if way < 2 * dimensions else "host"


def draw_node(nodes: TwinRouting, path: Path) -> None:
    with drawing(path, (WIDTH, 2.1 + 0.45 * len(nodes.layout.radices))) as figure:
        _draw(nodes, figure)


def _draw(nodes: TwinRouting, figure: Any) -> None:
    """Where nodes differ, the one with the busiest internal link is drawn."""
    from matplotlib.patches import FancyBboxPatch, PathPatch  # slow to import
    from matplotlib.path import Path as Curve

    layout = nodes.layout
    by_node = crossings(layout.cards, nodes.route_counts)
    node = int(by_node.argmax())
    height = len(layout.radices)
    counts = nodes.route_counts[node % len(nodes.route_counts)]
    ties = np.triu(counts + counts.T, 1)
    cards = np.array([*layout.cards[node], 0, 1])
    ports = np.array([*layout.card_ports()[node], 1, 1])
    places = np.column_stack([2.0 * cards - 1, -np.maximum(ports - 2, 0)])
    axes = figure.subplots()
    for card, side in enumerate((-1, 1)):
        corner = (side * 1.55 - 0.55, -height - 0.4)
        axes.add_patch(
            FancyBboxPatch(corner, 1.1, height + 0.8, boxstyle="round,pad=0.02", color="0.93")
        )
        axes.text(side * 1.55, 0.65, f"card {card}", ha="center", weight="bold")
    for a, b in np.argwhere(ties):
        stays = cards[a] == cards[b]
        bend = (
            (places[a] + places[b]) / 2 * [1 - 0.9 * abs(places[a, 1] - places[b, 1]) / height, 1]
        )
        curve = Curve([places[a], bend, places[b]], [Curve.MOVETO, Curve.CURVE3, Curve.CURVE3])
        width = 0.2 + 7 * ties[a, b] / ties.max()
        colour = STAYS if stays else CROSSES
        axes.add_patch(PathPatch(curve, fill=False, linewidth=width, color=colour, alpha=0.7))
    for way, (x, y) in enumerate(places):
        label = _way_name(way, height)
        axes.text(
            x * 1.07, y, f"{ports[way]}: {label}", ha="left" if x > 0 else "right", va="center"
        )
    axes.scatter(*places.T, color="black", zorder=3)
    keys = [axes.plot([], [], color=colour, linewidth=3)[0] for colour in (STAYS, CROSSES)]
    labels = ["routes that stay on a card", "routes that cross the internal link"]
    figure.legend(keys, labels, loc="outside lower center", frameon=False)
    where = (
        f"node {tuple(layout.grid.coordinates()[node].tolist())}"
        if len(by_node) > 1
        else "each node"
    )
    title = f"ndt:{'x'.join(map(str, layout.radices))}, {where}: {by_node[node]:,.0f} crossings"
    axes.set(xlim=(-2.5, 2.5), ylim=(-height - 0.6, 1.1), title=title)
    axes.axis("off")
