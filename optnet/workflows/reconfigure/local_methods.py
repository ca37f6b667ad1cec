"""The methods in which the switches beside a dead link deal with it. Each is a timetable."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.local_rerouting.broken_routes import BrokenRoutes, dimension_order
from optnet.routing.local_rerouting.dead_links import LocalRouting
from optnet.routing.local_rerouting.intermediate import through_nodes
from optnet.routing.local_rerouting.misrouting import misrouted, tree_levels
from optnet.workflows.reconfigure.costs import ManagerCosts
from optnet.workflows.reconfigure.failure import Failure

# Routings, each with the cycle after the first failure from which it holds. The first of them
# holds from the start.
Timetable = list[tuple[int, LocalRouting]]


def misrouting(design: TableRouting, failure: Failure, costs: ManagerCosts) -> Timetable:
    """The routings over time when switches steer round the dead links that they see.

    The manager plays no part.
    """
    seen = [
        (one.cycle + costs.switch_over_cycles, one.without_dead_links) for one in failure.sequence
    ]
    return [
        (cycle, misrouted(design, fabric))
        for cycle, fabric in [(0, failure.with_surviving_senders), *seen]
    ]


def intermediate(design: TableRouting, failure: Failure, costs: ManagerCosts) -> Timetable:
    """The routings over time when sources send round dead links by way of other nodes.

    Until the manager has told the sources, a switch knows only of its own dead links. It picks
    nodes for the packets that meet them, which takes one more set of lanes.
    """
    routing, whole = dimension_order(design.fabric), failure.with_surviving_senders
    if not np.array_equal(routing.ports, design.ports):
        raise InputError("intermediate nodes go with dimension order. Give --routing dor.")
    told = [(0, whole, BrokenRoutes(whole, routing))]
    for one in failure.sequence:
        broken = BrokenRoutes(one.without_dead_links, routing)
        computing = costs.step_cycles * (
            routing.ports.size + len(broken.source) * whole.switch_count
        )
        cycle = one.cycle + costs.detection_cycles + int(computing) + costs.block_cycles
        told.append((max(cycle, told[-1][0]), one.without_dead_links, broken))
    seen = [
        (0, whole),
        *(
            (one.cycle + costs.switch_over_cycles, one.without_dead_links)
            for one in failure.sequence
        ),
    ]
    sets = 1 + max(2, *(broken.sets for _, _, broken in told))
    timetable = []
    for cycle in sorted({one[0] for one in told[1:]} | {one[0] for one in seen[1:]}):
        _, announced, broken = [one for one in told if one[0] <= cycle][-1]
        known = min(announced, [fabric for at, fabric in seen if at <= cycle][-1], key=_link_count)
        local_via = _nodes_chosen_locally(known, announced, routing, broken.via())
        timetable.append((cycle, through_nodes(known, routing, broken.via(), sets, local_via)))
    return [(0, through_nodes(whole, routing, told[0][2].via(), sets)), *timetable]


def _link_count(fabric: Fabric) -> int:
    return len(fabric.links)


def _nodes_chosen_locally(
    known: Fabric, announced: Fabric, usual: TableRouting, local_via: Array
) -> Array:
    """Fill in the intermediate nodes that switches pick for dead links not yet announced.

    `known` lacks every link that some switch has seen fail, and `announced` only those that the
    manager has told of. `local_via` holds the announced nodes, and is changed and returned.
    """
    links = announced.links
    is_dead = ~known.is_cabled[links[:, 0], links[:, 1]]
    for switch in np.unique(links[is_dead, ::2]):
        own = np.flatnonzero(is_dead & (links[:, ::2] == switch).any(axis=1))
        local_via[:, switch] = BrokenRoutes(announced.without_links(own), usual).via()[:, switch]
    return local_via


class LocalMethod(NamedTuple):
    """A way of getting round dead links that needs no new tables from the manager."""

    routing: str  # before the failure, unless another is named
    check: Callable[[Fabric], object]  # It refuses a fabric of another kind.
    timetable: Callable[[TableRouting, Failure, ManagerCosts], Timetable]


LOCAL_METHODS = {
    "misrouting": LocalMethod("ftree", tree_levels, misrouting),
    "intermediate": LocalMethod("dor", dimension_order, intermediate),
}
