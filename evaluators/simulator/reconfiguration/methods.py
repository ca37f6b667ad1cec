"""What the subnet manager does after a failure. Each method yields once, when routes are valid
again, and returns when they are final."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optnet.compiled import Array
from optnet.evaluators.simulator.by_table import Tables
from optnet.evaluators.simulator.reconfiguration.costs import Costs
from optnet.evaluators.simulator.reconfiguration.failure import Failure
from optnet.evaluators.simulator.reconfiguration.outage import Outage
from optnet.evaluators.simulator.reconfiguration.tokens import pass_tokens
from optnet.routing.design import Design
from optnet.routing.engines import route_by_table
from optnet.routing.froots import FrootsDesign
from optnet.routing.provisional import provisional as provisional_routes
from optnet.routing.tables import Routing
from optnet.routing.updown import breadth_first, central_switches, updown


@dataclass(frozen=True, eq=False)
class Manager:
    """Routings are numbered as the fabric was before the failure."""

    failure: Failure
    engine: str
    costs: Costs

    @cached_property
    def top_down(self) -> Array:
        """The old root stays if it can, so no time is charged for choosing one."""
        root = central_switches(self.failure.senders)[0]
        failed = self.failure.switch
        return breadth_first(self.failure.remains, root - (failed is not None and root > failed))

    @cached_property
    def switches_top_down(self) -> Array:
        failed = self.failure.switch
        return self.top_down if failed is None else self.top_down + (self.top_down >= failed)

    @cached_property
    def final(self) -> tuple[Routing, int]:
        return self.compute(self.engine)

    def compute(self, engine: str) -> tuple[Routing, int]:
        """The routing, and the cycles that it takes."""
        remains = self.failure.remains
        oriented = {"updown": updown, "provisional": provisional_routes}
        design = (
            Design(remains, oriented[engine](remains, self.top_down))
            if engine in oriented
            else route_by_table(remains, engine)
        )
        return self.failure.place(design), self.costs.computing(engine, design)

    def upload_cycles(self, before: Array, after: Array) -> int:
        return int(self.costs.uploading(before, after)[self.switches_top_down].sum())


def static(outage: Outage, manager: Manager) -> Iterator[None]:
    _stop_and_load(outage, manager, *manager.final)
    yield


def provisional(outage: Outage, manager: Manager) -> Iterator[None]:
    """Final tables go in from the leaves up. A packet that has descended then meets only tables
    that keep it descending, whenever it set out, so every mixed route is legal."""
    _stop_and_load(outage, manager, *manager.compute("provisional"))
    yield
    routing, computing = manager.final
    outage.wait(computing)
    _load_under_traffic(outage, manager, routing, manager.switches_top_down[::-1])


def overlapping(outage: Outage, manager: Manager) -> Iterator[None]:
    """The switches hold the new tables beside the old ones before the first token is sent."""
    routing, computing = manager.final
    costs = manager.costs
    outage.wait(costs.detection_cycles + computing)
    outage.wait(manager.upload_cycles(outage.rule.old.ports, routing.ports) + costs.block_cycles)
    pass_tokens(outage, routing)
    yield


def careless(outage: Outage, manager: Manager) -> Iterator[None]:
    """The control: tables are replaced from the root down, with no regard for what is in flight."""
    routing, computing = manager.final
    outage.wait(manager.costs.detection_cycles + computing)
    outage.start_new_packets(Routing(outage.rule.old.ports, routing.lane_rule))
    outage.set(old=outage.rule.old._replace(ports=outage.rule.new.ports))
    _load_under_traffic(outage, manager, routing, manager.switches_top_down)
    yield


def froots(outage: Outage, manager: Manager) -> Iterator[None]:
    """The dead switch's neighbours move its traffic to the layer in which it is a leaf."""
    design = outage.design
    assert isinstance(design, FrootsDesign)
    layer = int(design.leaf_layers[manager.failure.switch])
    rule = design.routing.lane_rule
    one_lane = rule._replace(turn_lanes=np.full_like(rule.turn_lanes, layer))
    outage.wait(manager.costs.switch_over_cycles)
    outage.set(new=Tables(design.layer_ports(layer), one_lane), switches_over=True)
    yield


def _stop_and_load(outage: Outage, manager: Manager, routing: Routing, computing: int) -> None:
    """The orders to stop and to resume take one management packet each."""
    costs = manager.costs
    outage.wait(costs.detection_cycles + computing + costs.block_cycles)
    due = outage.stop_hosts()
    outage.drain()
    outage.wait(manager.upload_cycles(outage.rule.old.ports, routing.ports) + costs.block_cycles)
    outage.start_new_packets(routing)
    outage.resume_hosts(due)


def _load_under_traffic(outage: Outage, manager: Manager, routing: Routing, order: Array) -> None:
    ports = outage.rule.new.ports
    cycles = manager.costs.uploading(ports, routing.ports)
    for switch in order:
        outage.wait(cycles[switch])
        ports[:, switch] = routing.ports[:, switch]
        outage.set()


METHODS: dict[str, Callable[[Outage, Manager], Iterator[None]]] = {
    method.__name__: method for method in (static, provisional, overlapping, froots, careless)
}
