"""The design of Valiant or UGAL on a fabric that is no whole dragonfly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optnet.designs.adaptive import HopByHopDesign, adaptive_design, adaptive_values, routing_name
from optnet.designs.design import Design
from optnet.designs.records import fabric_of, fabric_record
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Plain
from optnet.routing.balancing import balanced_routes
from optnet.routing.dependencies import LaneChannel
from optnet.routing.dragonfly.intact import intact_dragonfly
from optnet.routing.tables import MAX_LANES, Routing, one_lane
from optnet.routing.trees import pair_demand
from optnet.simulator.adaptive import by_hop
from optnet.simulator.adaptive.definition import with_adaptive_defaults
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.store.documents import Record

ON_ANY_FABRIC = ("valiant", "ugal")


@dataclass(frozen=True, eq=False, repr=False)
class RisingLanesDesign(HopByHopDesign):
    kind = "rising-lanes"

    @cached_property
    def _longest(self) -> int:
        """Two of the longest shortest routes."""
        lengths = self.route_lengths[:, self.fabric.homes]
        return 2 * int(lengths.max()) if lengths.min() >= 0 else MAX_LANES + 1

    @property
    def lanes(self) -> int:
        return max(1, self._longest)

    @property
    def cycle(self) -> list[LaneChannel]:
        """Each link of a route has a higher lane than the one before, so there is none."""
        return []

    def router(self, settings: SimulationSettings) -> Router:
        tables = self.routing.ports, self.route_lengths, self.fabric.host_switch
        weighs = self.name == "ugal"
        senders, values = np.flatnonzero(self.fabric.computes), self.parameters if weighs else {}
        rule = by_hop.ByHop(*tables, senders, weighs, **values)
        return Router(by_hop.advance, rule, self.lanes, with_adaptive_defaults(settings))

    def record(self) -> Record:
        facts, arrays = fabric_record(self.fabric)
        return Record(facts | {"adaptive": self.spec}, arrays)

    @classmethod
    def from_record(cls, record: Record) -> "RisingLanesDesign":
        return _on_rising_lanes(fabric_of(record), record.facts["adaptive"])

    def on_fabric(self, fabric: Fabric) -> "RisingLanesDesign | None":
        return self if fabric.cabling_digest == self.fabric.cabling_digest else None


def adaptive_on(fabric: Fabric, spec: str) -> Design:
    """A whole dragonfly needs fewer lanes, and detours by groups."""
    name, values = routing_name(spec), adaptive_values(spec)
    if name in ON_ANY_FABRIC and not _is_a_whole_dragonfly(fabric):
        return _on_rising_lanes(fabric, spec)
    return adaptive_design(fabric, name, values)


def _is_a_whole_dragonfly(fabric: Fabric) -> bool:
    try:
        return not isinstance(fabric.layout, Plain) and bool(intact_dragonfly(fabric))
    except InputError:
        return False


def _on_rising_lanes(fabric: Fabric, spec: str) -> RisingLanesDesign:
    ports, _ = balanced_routes(fabric, pair_demand(fabric), sweeps=2)
    design = RisingLanesDesign(fabric, Routing(ports, one_lane(fabric)), spec)
    if design.lanes > MAX_LANES:
        raise InputError(
            f"{design.name} needs a lane for each of {design.lanes} hops here, past the limit of "
            f"{MAX_LANES}. Use a fabric of a lower diameter."
        )
    return design
