"""What the subnet manager does once it knows of a failure. Each method yields once, when routes
are valid again, and returns when they are final."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from optnet.designs.routings import route_with
from optnet.helpers.compiling.kernels import Array
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.provisional import provisional as provisional_routes
from optnet.routing.engines.updown import breadth_first, central_switches, updown
from optnet.workflows.reconfigure.costs import Costs
from optnet.workflows.reconfigure.failure import Failure
from optnet.workflows.reconfigure.live_network import LiveNetwork, writable_tables
from optnet.workflows.reconfigure.tokens import pass_tokens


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
    def final(self) -> tuple[TableRouting, int]:
        return self.compute(self.engine)

    def compute(self, engine: str) -> tuple[TableRouting, int]:
        """The routing, and the cycles that it takes."""
        remains = self.failure.remains
        oriented = {"updown": updown, "provisional": provisional_routes}
        design = (
            oriented[engine](remains, self.top_down)
            if engine in oriented
            else route_with(remains, engine).tables
        )
        return self.failure.place(design), self.costs.computing(engine, design)

    def upload_cycles(self, before: Array, after: Array) -> int:
        return int(self.costs.uploading(before, after)[self.switches_top_down].sum())


def static(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    _stop_and_load(live, manager, *manager.final)
    yield


def provisional(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """Final tables go in from the leaves up. A packet that has descended then meets only tables
    that keep it descending, whenever it set out, so every mixed route is legal."""
    _stop_and_load(live, manager, *manager.compute("provisional"))
    yield
    routing, computing = manager.final
    live.wait(computing)
    _load_under_traffic(live, manager, routing, manager.switches_top_down[::-1])


def overlapping(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """The switches hold the new tables beside the old ones before the first token is sent."""
    routing, computing = manager.final
    costs = manager.costs
    live.wait(computing)
    live.wait(manager.upload_cycles(live.rule.old.ports, routing.ports) + costs.block_cycles)
    pass_tokens(live, routing)
    yield


def careless(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """The control: tables are replaced from the root down, with no regard for what is in flight."""
    routing, computing = manager.final
    live.wait(computing)
    live.start_new_packets(TableRouting(routing.fabric, live.rule.old.ports, routing.lane_rule))
    live.set(old=live.rule.old._replace(ports=live.rule.new.ports))
    _load_under_traffic(live, manager, routing, manager.switches_top_down)
    yield


def froots(live: LiveNetwork, manager: Manager) -> Iterator[None]:
    """The dead switch's neighbours move its traffic to the layer in which it is a leaf."""
    assert manager.failure.switch is not None
    fallback = live.design.fallback(manager.failure.switch)
    assert fallback is not None
    live.set(new=writable_tables(fallback), switches_over=True)
    yield


def _stop_and_load(
    live: LiveNetwork, manager: Manager, routing: TableRouting, computing: int
) -> None:
    """The orders to stop and to resume take one management packet each."""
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
    ports = live.rule.new.ports
    cycles = manager.costs.uploading(ports, routing.ports)
    for switch in order:
        live.wait(cycles[switch])
        ports[:, switch] = routing.ports[:, switch]
        live.set()


METHODS: dict[str, Callable[[LiveNetwork, Manager], Iterator[None]]] = {
    method.__name__: method for method in (static, provisional, overlapping, froots, careless)
}
