"""What the subnet manager does once it knows of a failure.

Each method yields once, when routes are valid again, and returns when they are final.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optnet.designs.routings import route_with
from optnet.helpers.compiling.kernels import Array
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.provisional import provisional as provisional_routes
from optnet.routing.engines.updown import breadth_first, central_switches, updown
from optnet.workflows.reconfigure.costs import ManagerCosts
from optnet.workflows.reconfigure.failure import Failure
from optnet.workflows.reconfigure.live_network import LiveNetwork, writable_tables
from optnet.workflows.reconfigure.tokens import pass_tokens


@dataclass(frozen=True, eq=False)
class Manager:
    """The subnet manager's computing and uploading after one failure.

    Its routings are numbered as the fabric was before the failure.
    """

    failure: Failure
    engine: str
    costs: ManagerCosts

    @cached_property
    def top_down(self) -> Array:
        """The switches that are left, breadth first from the root, numbered as the remains are.

        The old root stays if it can, so no time is charged for choosing one.
        """
        root = central_switches(self.failure.with_surviving_senders)[0]
        failed = self.failure.switch
        if failed is not None and root > failed:
            root -= 1
        return breadth_first(self.failure.remains, root)

    @cached_property
    def switches_top_down(self) -> Array:
        """The same order as `top_down`, numbered as the whole fabric is."""
        lost = [] if self.failure.switch is None else [self.failure.switch]
        return np.delete(np.arange(self.failure.fabric.switch_count), lost)[self.top_down]

    @cached_property
    def final(self) -> tuple[TableRouting, int]:
        """The final routing, and the cycles that it takes to compute."""
        return self.compute(self.engine)

    def compute(self, engine: str) -> tuple[TableRouting, int]:
        """Route the remains with that engine. Return the routing, and the cycles that it took."""
        remains = self.failure.remains
        oriented = {"updown": updown, "provisional": provisional_routes}
        design = (
            oriented[engine](remains, self.top_down)
            if engine in oriented
            else route_with(remains, engine).tables
        )
        return self.failure.on_whole_fabric(design), self.costs.computing_cycles(engine, design)

    def upload_cycles(self, before: Array, after: Array) -> int:
        """The cycles that it takes to change the tables of all switches that are left."""
        return int(self.costs.upload_cycles_by_switch(before, after)[self.switches_top_down].sum())


def static(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """Compute the final routes, stop the hosts, drain the network, upload, and resume."""
    _stop_and_load(live, manager, *manager.final)
    yield


def provisional(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """Load quick provisional routes as `static` would, and then the final ones under traffic.

    Final tables go in from the leaves up. A packet that has descended then meets only tables that
    keep it descending, whenever it set out, so every mixed route is legal.
    """
    _stop_and_load(live, manager, *manager.compute("provisional"))
    yield
    routing, computing = manager.final
    live.wait(computing)
    _load_under_traffic(live, manager, routing, manager.switches_top_down[::-1])


def overlapping(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """Upload the new tables beside the old ones, and change over by tokens while hosts send."""
    routing, computing = manager.final
    costs = manager.costs
    live.wait(computing)
    live.wait(manager.upload_cycles(live.rule.old.ports, routing.ports) + costs.block_cycles)
    pass_tokens(live, routing)
    yield


def careless(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """Replace the tables from the root down, with no regard for the packets in flight.

    It is a control, and can deadlock.
    """
    routing, computing = manager.final
    live.wait(computing)
    live.start_new_packets(TableRouting(routing.fabric, live.rule.old.ports, routing.lane_rule))
    live.change_rule(old=live.rule.old._replace(ports=live.rule.new.ports))
    _load_under_traffic(live, manager, routing, manager.switches_top_down)
    yield


def froots(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """Let the dead switch's neighbours move its traffic to the layer in which it is a leaf."""
    assert manager.failure.switch is not None
    fallback = live.design.fallback(manager.failure.switch)
    assert fallback is not None
    live.change_rule(new=writable_tables(fallback), switches_over=True)
    yield


def _stop_and_load(
    live: LiveNetwork, manager: Manager, routing: TableRouting, computing: int
) -> None:
    """Wait `computing` cycles, stop the hosts, drain, upload `routing`, and resume.

    The orders to stop and to resume take one management packet each.
    """
    costs = manager.costs
    live.wait(computing + costs.block_cycles)
    due = live.stop_hosts()
    live.drain()
    live.wait(manager.upload_cycles(live.rule.old.ports, routing.ports) + costs.block_cycles)
    live.start_new_packets(routing)
    live.resume_hosts(due)


def _load_under_traffic(
    live: LiveNetwork, manager: Manager, routing: TableRouting, order: Array
) -> None:
    """Upload `routing` one switch at a time, in that order, while the hosts go on sending."""
    ports = live.rule.new.ports
    cycles = manager.costs.upload_cycles_by_switch(ports, routing.ports)
    for switch in order:
        live.wait(cycles[switch])
        ports[:, switch] = routing.ports[:, switch]
        live.change_rule()


METHODS: dict[str, Callable[[LiveNetwork, Manager], Iterator[None]]] = {
    method.__name__: method for method in (static, provisional, overlapping, froots, careless)
}
