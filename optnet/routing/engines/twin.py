"""A twin torus's port configuration. Its network is built only when something asks for it."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.generators.classic import dimension_split, twin_torus
from optnet.network.layouts import TwinTorus
from optnet.routing.base import RoutingAbility
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dort import dort
from optnet.routing.engines.route_counts import crossings, traffic_counts, transit_counts
from optnet.traffic.workload import Workload


class TwinRouting(TableRouting):
    """Dimension-order routing on a twin torus with one port configuration. Its fabric and tables
    are built only when they are first used."""

    layout: TwinTorus
    route_counts: Array  # [node, way in, way out] under its traffic; one row stands for all nodes
    kind = "twin-torus"

    def __init__(self, layout: TwinTorus, route_counts: Array) -> None:
        vars(self).update(layout=layout, route_counts=read_only(route_counts))

    def __repr__(self) -> str:
        return f"dort on {self.layout}"

    def __getattr__(self, name: str) -> Any:
        """Build the fabric or the tables when one of their attributes is first asked for."""
        if name not in ("fabric", "path_ports", "lane_rule", "outer_lanes"):
            raise AttributeError(name)
        return self._fabric if name == "fabric" else getattr(self._tables, name)

    @cached_property
    def _fabric(self) -> Fabric:
        """The twin torus with this port configuration."""
        return twin_torus(self.layout)

    @cached_property
    def _tables(self) -> TableRouting:
        """The tables and lanes of `dort` on this twin torus, checked for completeness and
        deadlock."""
        tables = dort(self.fabric)
        if fault := tables.fault():
            raise RuntimeError(f"dort on {self.layout}: {fault}")
        return tables

    def why_unable(self, ability: RoutingAbility) -> None:
        """Return None, since this routing has every ability."""

    def fault(self) -> None:
        """Return None. The tables are checked when they are built, so nothing unchecked is ever
        simulated."""

    def stored(self) -> dict[str, Any]:
        """Return the port configuration and route counts alone, since the network may be far too
        large to build."""
        arrays = {"cards": self.layout.cards, "route_counts": self.route_counts}
        return {"twin_radices": self.layout.radices, **arrays}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "TwinRouting":
        """Make the routing again from what `stored` returned, without building its network."""
        layout = TwinTorus(tuple(stored["twin_radices"]), stored["cards"])
        return cls(layout, stored["route_counts"])

    def on_fabric(self, fabric: Fabric) -> TableRouting | None:
        """Return this routing if the fabric has its spec or its cabling, and else None. The spec is
        enough, since the routing chooses the cabling too.

        A fabric with its own speeds or delays gets plain tables.
        """
        if fabric.port_speeds is not None or fabric.port_delays is not None:
            return self._tables.on_fabric(fabric)
        named = fabric.name.lower() == self.fabric.name
        return self if named or fabric.cabling_digest == self.fabric.cabling_digest else None

    def crossings_under(self, workload: Workload | None) -> float:
        """Return how many routes cross a node's internal link under a workload, as a mean over the
        nodes. None stands for the routes in transit between all pairs of nodes."""
        counts = route_counts(self.layout.radices, workload, len(self.layout.cards) > 1)
        by_node = crossings(self.layout.cards, counts)
        return by_node[0].item() if len(by_node) == 1 else float(by_node.mean())


@lru_cache(maxsize=64)
def route_counts(radices: tuple[int, ...], workload: Workload | None, per_node: bool) -> Array:
    """Count the routes that take each [node, way in, way out] under a workload. Without `per_node`,
    one row stands for all nodes.

    Routes between nodes are the same in every port configuration.
    """
    if workload is None:
        return read_only(transit_counts(radices))
    layout = TwinTorus(radices, dimension_split(len(radices)))
    counts = traffic_counts(layout.grid, workload.demand_on(twin_torus(layout)))
    return read_only(counts if per_node else counts.mean(axis=0, keepdims=True))
