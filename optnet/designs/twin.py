"""The design of a twin torus. Its network is built only when something asks for it."""

from functools import cached_property, lru_cache

from optnet.arrays import read_only
from optnet.compiled import Array
from optnet.designs.design import Design, TwinNodes
from optnet.network.fabric import Fabric
from optnet.network.generators import dimension_split, twin_torus
from optnet.network.layouts import TwinTorus
from optnet.network.traffic.workload import Workload
from optnet.routing.dort import dort
from optnet.routing.route_counts import crossings, traffic_counts, transit_counts
from optnet.routing.tables import Routing
from optnet.store.documents import Record


class TwinDesign(Design):
    layout: TwinTorus
    route_counts: Array  # under the traffic that it was made for
    kind = "twin-torus"

    def __init__(self, layout: TwinTorus, route_counts: Array) -> None:
        vars(self).update(layout=layout, route_counts=read_only(route_counts))  # it is frozen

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

    def record(self) -> Record:
        """Its configuration alone: the network may be far too large to build."""
        arrays = {"cards": self.layout.cards, "route_counts": self.route_counts}
        return Record({"twin_radices": self.layout.radices}, arrays)

    @classmethod
    def from_record(cls, record: Record) -> "TwinDesign":
        layout = TwinTorus(tuple(record.facts["twin_radices"]), record.arrays["cards"])
        return cls(layout, record.arrays["route_counts"])

    def on_fabric(self, fabric: Fabric) -> "TwinDesign | None":
        """It chooses the cabling too, so its spec is enough."""
        named = fabric.name.lower() == self.fabric.name
        return self if named or fabric.cabling_digest == self.fabric.cabling_digest else None

    @property
    def twin_nodes(self) -> TwinNodes:
        return TwinNodes(self.layout, self.route_counts)

    def internal_crossings(self) -> float:
        return self._mean_crossings(self.route_counts)

    def crossings_under(self, workload: Workload | None) -> float:
        per_node = len(self.layout.cards) > 1
        return self._mean_crossings(route_counts(self.layout.radices, workload, per_node))

    def _mean_crossings(self, counts: Array) -> float:
        by_node = crossings(self.layout.cards, counts)
        return by_node[0].item() if len(by_node) == 1 else float(by_node.mean())


@lru_cache(maxsize=64)
def route_counts(radices: tuple[int, ...], workload: Workload | None, per_node: bool) -> Array:
    """[node, way in, way out]. Routes between nodes are the same in every configuration."""
    if workload is None:
        return read_only(transit_counts(radices))
    layout = TwinTorus(radices, dimension_split(len(radices)))
    counts = traffic_counts(layout.grid, workload.demand_on(twin_torus(layout)))
    return read_only(counts if per_node else counts.mean(axis=0, keepdims=True))
