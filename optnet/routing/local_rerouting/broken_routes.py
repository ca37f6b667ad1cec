"""The routes of a mesh or torus that faults have broken, and the nodes that each can go through."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.generators.classic import grid
from optnet.network.layouts import Grid
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dor import dor
from optnet.routing.trees import route_lengths

DIRECT = -1
MOST_NODES = 3  # on one route
MOST_CHOICES = 64
MAX_SWITCHES, MAX_HOSTS = 1024, 4096


def dimension_order(fabric: Fabric) -> TableRouting:
    """Return the dimension-order routing of a torus or mesh as it was before any link failed."""
    layout = fabric.layout
    if not isinstance(layout, Grid):
        raise InputError("intermediate nodes need a torus: or mesh: spec. Use another method.")
    if fabric.switch_count > MAX_SWITCHES or fabric.host_count > MAX_HOSTS:
        raise InputError(
            f"intermediate nodes have a limit of {MAX_SWITCHES:,} switches and {MAX_HOSTS:,} "
            "hosts. Use a smaller fabric."
        )
    return dor(grid(layout.radices, layout.wraps, fabric.host_count // fabric.switch_count))


class BrokenRoutes:
    """The routes that faults have broken and that intermediate nodes can repair, each with its
    choices of the next such node. Each takes as few nodes as it can."""

    def __init__(self, remains: Fabric, routing: TableRouting) -> None:
        self._shape = routing.ports.shape
        self.is_complete = True
        lengths = route_lengths(remains, routing.ports).astype(float)
        lengths[lengths < 0] = np.inf
        legs = lengths[remains.first_host[:-1]].T.copy()  # [source, node]
        routes = list[tuple[int, int, int]]()
        self.choices = list[Array]()
        firsts = list[int]()
        for destination in np.flatnonzero(np.isinf(lengths).any(axis=1) & remains.computes):
            onward = lengths[destination]
            for nodes in range(1, MOST_NODES + 1):
                broken = np.flatnonzero(np.isinf(onward))
                through = legs[broken] + onward
                onward[broken] = through.min(axis=1)
                for source, row in zip(broken.tolist(), through, strict=True):
                    if len(valid := np.flatnonzero(row < np.inf)):
                        routes.append((int(destination), source, nodes))
                        firsts.append(self._add_choices(valid, row[valid]))
        self.destination, self.source, self.nodes = np.array(routes, int).reshape(-1, 3).T
        self.first_valid = np.array(firsts, np.uint8)  # the choice of the lowest number

    def _add_choices(self, valid: Array, lengths: Array) -> int:
        """Record a route's valid intermediate nodes, the shortest way first and at most
        MOST_CHOICES. Return the place among them of the node with the lowest number, which is
        always kept."""
        order = np.argsort(lengths, kind="stable")[:MOST_CHOICES]
        self.is_complete &= len(order) == len(valid)
        if order.min():
            order[-1] = 0
        self.choices.append(valid[order])
        return int(order.argmin())

    @property
    def sets(self) -> int:
        """How many sets of lanes the routes need: one for each leg of the route with the most
        legs."""
        return 1 + int(self.nodes.max(initial=0))

    def via(self, chosen: Array | None = None) -> Array:
        """Return the next intermediate node for each [destination, switch], or DIRECT. `chosen` is
        each broken route's place among its choices, by default a shortest."""
        via = np.full(self._shape, DIRECT, np.int16)
        places = np.zeros(len(self.choices), int) if chosen is None else chosen
        via[self.destination, self.source] = [
            nodes[place] for nodes, place in zip(self.choices, places.tolist(), strict=True)
        ]
        return via
