"""The design of a twin torus. Its network is built only when something asks for it."""

from functools import cached_property

import numpy as np

from optnet.compiled import Array
from optnet.network.fabric import Fabric
from optnet.network.generators import twin_torus
from optnet.network.layouts import TwinTorus
from optnet.routing.design import Design
from optnet.routing.dort import dort
from optnet.routing.tables import Routing


def crossings(cards: Array, route_counts: Array) -> Array:
    """For each row of `cards`, the routes that enter and leave the node on different cards.

    `route_counts` is [node, way in, way out]; the last two ways are the hosts of cards 0 and 1.
    """
    sides = np.concatenate([cards, np.broadcast_to([0, 1], (*cards.shape[:-1], 2))], axis=-1)
    return (route_counts * (sides[..., :, None] != sides[..., None, :])).sum(axis=(-2, -1))


class TwinDesign(Design):
    layout: TwinTorus
    route_counts: Array

    def __init__(self, layout: TwinTorus, route_counts: Array) -> None:
        vars(self).update(layout=layout, route_counts=route_counts)  # a Design is frozen

    def __repr__(self) -> str:
        return f"TwinDesign({self.layout})"

    @cached_property
    def fabric(self) -> Fabric:
        return twin_torus(self.layout)

    @cached_property
    def routing(self) -> Routing:
        routing = dort(self.fabric)
        if fault := Design(self.fabric, routing).fault():
            raise RuntimeError(f"dort on {self.layout}: {fault}")
        return routing

    def fault(self) -> None:
        """The routing is checked when it is built, so nothing unchecked is ever simulated."""

    def internal_crossings(self) -> float:
        """The mean over the nodes."""
        by_node = crossings(self.layout.cards, self.route_counts)
        return by_node[0].item() if len(by_node) == 1 else float(by_node.mean())
