"""What every problem decodes to, and every objective scores."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.arrays import whole_numbers
from optnet.compiled import Array
from optnet.designs.records import fabric_of, fabric_record
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.network.traffic.workload import Workload
from optnet.routing.rerouting import rerouted
from optnet.routing.routed import RoutedFabric
from optnet.routing.tables import MAX_LANES, LaneRule, Routing, layered, one_lane
from optnet.simulator.by_table import table_router
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.store.documents import Record


class TwinNodes(NamedTuple):
    layout: TwinTorus
    route_counts: Array  # [node, way in, way out]; a single row stands for all nodes


@dataclass(frozen=True, eq=False)
class Design(RoutedFabric):
    """A fabric with its routing. This class routes by table; other kinds override what differs.

    `fault` checks it, `router` simulates it, `record` stores it and `export` deploys it.
    """

    kind: ClassVar[str] = "tables"  # its name in stored files
    adapts: ClassVar[bool] = False  # whether it decides at each hop

    @staticmethod
    def from_tables(
        fabric: Fabric,
        ports: ArrayLike,
        layers: ArrayLike | None = None,
        hop_lanes: ArrayLike | None = None,
    ) -> "Design":
        """`ports` is [destination host, switch]. `layers` is the lane of each [source host,
        destination host], by default 0. `hop_lanes`, shaped as `ports`, is added to that lane on
        the link by which a packet leaves each switch."""
        hosts, rule = fabric.host_count, one_lane(fabric)
        if layers is not None:
            lanes = whole_numbers(layers, "layers", (hosts, hosts), np.uint8, MAX_LANES - 1)
            rule = layered(fabric, np.arange(hosts), lanes)
        if hop_lanes is not None:
            shape, most = (hosts, fabric.switch_count), MAX_LANES - rule.lane_count
            rule = rule._replace(
                hop_lanes=whole_numbers(hop_lanes, "hop_lanes", shape, np.uint8, most)
            )
        return Design(fabric, Routing(ports, rule))  # type: ignore[arg-type]

    def router(self, settings: SimulationSettings) -> Router:
        """The routing as the simulator runs it. One that can deadlock may be simulated."""
        self.require_complete()
        return table_router(self.routing, settings)

    def tables_to_export(self) -> RoutedFabric:
        return self

    def record(self) -> Record:
        facts, arrays = fabric_record(self.fabric)
        tables = self.routing.lane_rule._asdict() | {"ports": self.routing.ports}
        return Record(facts | {"outer_lanes": self.routing.outer_lanes}, arrays | tables)

    @classmethod
    def from_record(cls, record: Record) -> "Design":
        rule = LaneRule._make(record.arrays[key] for key in LaneRule._fields)
        routing = Routing(record.arrays["ports"], rule, record.facts["outer_lanes"])
        return Design(fabric_of(record), routing)

    def on_fabric(self, fabric: Fabric) -> "Design | None":
        """This design with that fabric's names and addresses, or None if it is not made for it."""
        if fabric.cabling_digest != self.fabric.cabling_digest:
            return None
        return replace(self, fabric=replace(fabric, layout=fabric.layout or self.fabric.layout))

    def without_links(self, failed: Array) -> "Design":
        fabric = self.fabric.without_links(failed)
        return Design(fabric, rerouted(self, fabric))

    def placing(self, workload: Workload) -> Workload:
        """The traffic as this design meets it: a design may choose the hosts of its ranks."""
        return workload

    def fallback(self, failed_switch: int) -> Routing | None:
        """The routing that a failed switch's neighbours can turn to by themselves, if any."""
        return None

    @property
    def twin_nodes(self) -> TwinNodes | None:
        """The port configuration, if the design chooses one."""
        return None

    def crossings_under(self, workload: Workload | None) -> float:
        raise InputError("only a twin torus's port configuration has internal crossings.")
