"""The picture of a twin-torus node: its two cards, their ports, and the routes between the ports.

A way is a port of the node to a neighbour, or one of its two hosts. The hosts come last.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from optnet.problems.exhibits import Picture
from optnet.routing.engines.route_counts import crossings
from optnet.routing.engines.twin import TwinRouting

NODE_PICTURE = "node"
DIRECTIONS = ("plus", "minus")
COLOUR_ON_A_CARD, COLOUR_BETWEEN_CARDS = "C0", "C1"


def node_picture(routing: TwinRouting) -> Picture:
    """Describe the picture of the node whose internal link has the most routes."""
    node = _BusiestNode(routing)
    return Picture(
        name=NODE_PICTURE,
        title="The twin node",
        caption="The width of a line is the number of routes between two ports.",
        height=2.1 + 0.45 * node.dimensions,
        draw=node.draw,
        header=("in", "out", "routes"),
        rows=node.rows,
    )


class _BusiestNode:
    """The node of a twin torus whose internal link has the most routes."""

    def __init__(self, routing: TwinRouting) -> None:
        self._layout = layout = routing.layout
        self.dimensions = len(layout.radices)
        self._crossings = crossings(layout.cards, routing.route_counts)
        self._node = node = int(self._crossings.argmax())
        self._routes = routing.route_counts[node % len(routing.route_counts)]  # [way in, way out]
        # These three are by way.
        self._cards = np.array([*layout.cards[node], 0, 1])
        self._ports = np.array([*layout.card_ports()[node], 1, 1])
        self._places = np.column_stack([2.0 * self._cards - 1, -np.maximum(self._ports - 2, 0)])

    def rows(self) -> Iterator[tuple[str, str, float]]:
        """Yield a way in, a way out and the number of routes, for each pair that has any."""
        names = [self._way_name(way) for way in range(2 * self.dimensions)]
        names += ["host of card 0", "host of card 1"]
        for way_in, way_out in np.argwhere(self._routes):
            yield names[way_in], names[way_out], self._routes[way_in, way_out]

    def draw(self, figure: Any) -> None:
        """Draw the cards, the routes and the ports into a Matplotlib figure."""
        axes = figure.subplots()
        self._draw_cards(axes)
        self._draw_routes(axes)
        for way, (x, y) in enumerate(self._places):
            label = f"{self._ports[way]}: {self._way_name(way)}"
            axes.text(x * 1.07, y, label, ha="left" if x > 0 else "right", va="center")
        axes.scatter(*self._places.T, color="black", zorder=3)
        colours = COLOUR_ON_A_CARD, COLOUR_BETWEEN_CARDS
        keys = [axes.plot([], [], color=colour, linewidth=3)[0] for colour in colours]
        labels = ["routes that stay on a card", "routes that cross the internal link"]
        figure.legend(keys, labels, loc="outside lower center", frameon=False)
        axes.set(xlim=(-2.5, 2.5), ylim=(-self.dimensions - 0.6, 1.1), title=self._title())
        axes.axis("off")

    def _draw_cards(self, axes: Any) -> None:
        from matplotlib.patches import FancyBboxPatch  # slow to import

        for card, side in enumerate((-1, 1)):
            corner = (side * 1.55 - 0.55, -self.dimensions - 0.4)
            height = self.dimensions + 0.8
            axes.add_patch(
                FancyBboxPatch(corner, 1.1, height, boxstyle="round,pad=0.02", color="0.93")
            )
            axes.text(side * 1.55, 0.65, f"card {card}", ha="center", weight="bold")

    def _draw_routes(self, axes: Any) -> None:
        """Join each two ways by a curve whose width shows the routes in both directions."""
        from matplotlib.patches import PathPatch  # slow to import
        from matplotlib.path import Path as Curve

        routes = np.triu(self._routes + self._routes.T, 1)
        for a, b in np.argwhere(routes):
            start, end = self._places[a], self._places[b]
            bend = (start + end) / 2 * [1 - 0.9 * abs(start[1] - end[1]) / self.dimensions, 1]
            curve = Curve([start, bend, end], [Curve.MOVETO, Curve.CURVE3, Curve.CURVE3])
            width = 0.2 + 7 * routes[a, b] / routes.max()
            colour = COLOUR_ON_A_CARD if self._cards[a] == self._cards[b] else COLOUR_BETWEEN_CARDS
            axes.add_patch(PathPatch(curve, fill=False, linewidth=width, color=colour, alpha=0.7))

    def _title(self) -> str:
        """The picture's title: the torus, the node that is drawn, and its crossings."""
        where = "each node"
        if len(self._crossings) > 1:
            where = f"node {tuple(self._layout.grid.coordinates()[self._node].tolist())}"
        radices = "x".join(map(str, self._layout.radices))
        return f"ndt:{radices}, {where}: {self._crossings[self._node]:,.0f} crossings"

    def _way_name(self, way: int) -> str:
        """The label of a way: its dimension and direction, or "host"."""
        if way >= 2 * self.dimensions:
            return "host"
        return f"dimension {way // 2}, {DIRECTIONS[way % 2]}"
