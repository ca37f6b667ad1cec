"""The methods in which the switches beside a dead link deal with it. Each is a timetable."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.designs.local import LocalDesign, misrouted, through_nodes
from optnet.errors import InputError
from optnet.evaluators.reconfiguration.costs import Costs
from optnet.evaluators.reconfiguration.failure import Failure
from optnet.network.fabric import Fabric
from optnet.routing.local.broken_routes import BrokenRoutes, dimension_order
from optnet.routing.local.misrouting import tree_levels

# From which cycle after the first failure each holds. The first holds from the start.
Timetable = list[tuple[int, LocalDesign]]


def misrouting(design: Design, failure: Failure, costs: Costs) -> Timetable:
    """The manager plays no part."""
    seen = [(one.cycle + costs.switch_over_cycles, one.cut) for one in failure.sequence]
    return [(cycle, misrouted(design, fabric)) for cycle, fabric in [(0, failure.senders), *seen]]


def intermediate(design: Design, failure: Failure, costs: Costs) -> Timetable:
    """Until the manager has told the sources, a switch knows only of its own dead links. It picks
    nodes for the packets that meet them, which takes one more set of lanes."""
    routing, whole = dimension_order(design.fabric), failure.senders
    if not np.array_equal(routing.ports, design.routing.ports):
        raise InputError("intermediate nodes go with dimension order. Give --routing dor.")
    told = [(0, whole, BrokenRoutes(whole, routing))]
    for one in failure.sequence:
        broken = BrokenRoutes(one.cut, routing)
        computing = costs.step_cycles * (
            routing.ports.size + len(broken.source) * whole.switch_count
        )
        cycle = one.cycle + costs.detection_cycles + int(computing) + costs.block_cycles
        told.append((max(cycle, told[-1][0]), one.cut, broken))
    seen = [
        (0, whole),
        *((one.cycle + costs.switch_over_cycles, one.cut) for one in failure.sequence),
    ]
    sets = 1 + max(2, *(broken.sets for _, _, broken in told))
    timetable = []
    for cycle in sorted({one[0] for one in told[1:]} | {one[0] for one in seen[1:]}):
        _, announced, broken = [one for one in told if one[0] <= cycle][-1]
        known = min(announced, [fabric for at, fabric in seen if at <= cycle][-1], key=_link_count)
        state = through_nodes(known, routing, broken.via(), sets)
        local_via = _chosen_locally(state, announced)
        timetable.append((cycle, replace(state, rule=state.rule._replace(local_via=local_via))))
    return [(0, through_nodes(whole, routing, told[0][2].via(), sets)), *timetable]


def _link_count(fabric: Fabric) -> int:
    return len(fabric.links)


def _chosen_locally(state: LocalDesign, announced: Fabric) -> Array:
    links, local_via = announced.links, state.rule.via.copy()
    is_dead = ~state.rule.alive[links[:, 0], links[:, 1]]
    for switch in np.unique(links[is_dead, ::2]):
        own = np.flatnonzero(is_dead & (links[:, ::2] == switch).any(axis=1))
        local_via[:, switch] = BrokenRoutes(announced.without_links(own), state.routing).via()[
            :, switch
        ]
    return local_via


class LocalMethod(NamedTuple):
    routing: str  # before the failure, unless another is named
    check: Callable[[Fabric], object]  # it refuses a fabric of another kind
    timetable: Callable[[Design, Failure, Costs], Timetable]


LOCAL_METHODS = {
    "misrouting": LocalMethod("ftree", tree_levels, misrouting),
    "intermediate": LocalMethod("dor", dimension_order, intermediate),
}
