"""The designs that get round dead links by a rule, and keep the tables from before."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from optnet.arrays import whole_numbers
from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.designs.records import fabric_of, fabric_record
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.dependencies import DependencyGraph
from optnet.routing.local import intermediate, misrouting
from optnet.routing.local.broken_routes import MOST_NODES, BrokenRoutes, dimension_order
from optnet.routing.local.walking import Walks, walked
from optnet.routing.tables import Routing
from optnet.routing.trees import RouteSummary, checked_demand, pair_demand
from optnet.simulator.forwarding import Router
from optnet.simulator.local_rules import LocalRule, advance_by_nodes, advance_misrouted
from optnet.simulator.settings import SimulationSettings
from optnet.store.documents import Record


@dataclass(frozen=True, eq=False, repr=False)
class LocalDesign(Design):
    """`fabric` lacks the dead links, and `routing` still leads into them."""

    rule: Any
    adapts = True
    _walk: ClassVar[Callable[..., int]]
    _advance: ClassVar[Callable[..., None]]

    def __post_init__(self) -> None:
        """The rule stays as it was made, since a kernel is compiled for each form of it."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.fabric})"

    @property
    def lanes(self) -> int:
        raise NotImplementedError

    def _walked_under(self, demand: Array) -> tuple[Walks, DependencyGraph]:
        return walked(type(self)._walk, self.rule, self.lanes, self.fabric, demand)

    @cached_property
    def _walked(self) -> tuple[Walks, DependencyGraph]:
        return self._walked_under(pair_demand(self.fabric))

    @property
    def dependencies(self) -> DependencyGraph:
        return self._walked[1]

    @property
    def route_lengths(self) -> Array:
        return self._walked[0].lengths

    @cached_property
    def summary(self) -> RouteSummary:
        stranded = ((self.route_lengths < 0) * pair_demand(self.fabric)).sum(axis=1).astype(int)
        return RouteSummary(self._walked[0].loads, stranded, np.zeros_like(stranded))

    def loads_under(self, demand: ArrayLike | None) -> Array:
        if demand is None:
            return self.channel_loads
        return self._walked_under(checked_demand(self.fabric, demand))[0].loads

    def unreachable(self) -> list[tuple[str, str]]:
        """Each pair of a source switch and a destination host."""
        fabric = self.fabric
        pairs = np.argwhere((self.route_lengths < 0) & (pair_demand(fabric) > 0)).tolist()
        return [(fabric.switch_names[source], fabric.host_names[host]) for host, source in pairs]

    def incompleteness(self) -> str | None:
        if not self.summary.unrouted_pairs:
            return None
        source, host = self.unreachable()[0]
        return (
            f"{self.summary.unrouted_pairs:,} host pairs have no route, as from {source} to {host}"
        )

    def router(self, settings: SimulationSettings) -> Router:
        if fault := self.incompleteness():
            raise InputError(f"{fault}. Fail fewer links.")
        return self.router_with(settings, np.empty(0, np.int64))

    def router_with(self, settings: SimulationSettings, failed_at: Array) -> Router:
        return Router(type(self)._advance, LocalRule(self.rule, failed_at), self.lanes, settings)

    def require_complete(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("routes round dead links are no tables. Use max-load, or simulate them.")

    route = tables_to_export = without_links = require_complete

    def on_fabric(self, fabric: Fabric) -> "LocalDesign | None":
        return self if fabric.cabling_digest == self.fabric.cabling_digest else None


class MisroutingDesign(LocalDesign):
    _walk, _advance = misrouting.walk, advance_misrouted

    @property
    def lanes(self) -> int:
        return 1 + self.rule.extra_lane

    def record(self) -> NoReturn:
        raise InputError("misrouting has nothing to store. Store the routing from before.")


class IntermediateDesign(LocalDesign):
    kind = "intermediate"
    _walk, _advance = intermediate.walk, advance_by_nodes

    @property
    def lanes(self) -> int:
        return self.rule.sets * self.rule.lanes_in_a_set

    def record(self) -> Record:
        facts, arrays = fabric_record(self.fabric)
        return Record(facts | {"sets": self.rule.sets}, arrays | {"via": self.rule.via})

    @classmethod
    def from_record(cls, record: Record) -> "IntermediateDesign":
        fabric = fabric_of(record)
        routing, last = dimension_order(fabric), fabric.switch_count - 1
        via = whole_numbers(record.arrays["via"], "via", routing.ports.shape, np.int16, last, -1)
        return through_nodes(fabric, routing, via, min(record.facts["sets"], 1 + MOST_NODES))


def misrouted(design: Design, remains: Fabric, extra_lane: int = 1) -> MisroutingDesign:
    rule = misrouting.misrouting(design, remains, extra_lane)
    return MisroutingDesign(remains, design.routing, rule)


def through_nodes(remains: Fabric, routing: Routing, via: Array, sets: int) -> IntermediateDesign:
    return IntermediateDesign(
        remains, routing, intermediate.intermediate(routing, remains, via, sets)
    )


def through_nearest_nodes(remains: Fabric) -> IntermediateDesign:
    routing = dimension_order(remains)
    broken = BrokenRoutes(remains, routing)
    return through_nodes(remains, routing, broken.via(), broken.sets)
