"""The design of a job on a network: any other design, and a host for each rank."""

from numpy.typing import ArrayLike

from optnet.arrays import whole_numbers
from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.network.fabric import Fabric
from optnet.network.traffic.workload import PlacedWorkload, Workload
from optnet.routing.dependencies import DependencyGraph, LaneChannel
from optnet.routing.routed import RoutedFabric
from optnet.routing.trees import RouteSummary
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.store.documents import Record


class PlacedDesign(Design):
    """All placements share one `network`, which is thus checked only once."""

    network: Design
    placement: Array  # [rank] -> host

    def __init__(self, network: Design, placement: ArrayLike) -> None:
        hosts = whole_numbers(placement, "placement", (None,), int, network.fabric.host_count - 1)
        vars(self).update(network=network, placement=hosts)  # it is frozen
        vars(self).update(
            {key: getattr(network, key) for key in ("fabric", "routing", "kind", "adapts")}
        )

    def __repr__(self) -> str:
        return f"PlacedDesign({self.fabric}; {len(self.placement):,} ranks)"

    def placing(self, workload: Workload) -> Workload:
        return PlacedWorkload(workload, self.placement)

    @property
    def dependencies(self) -> DependencyGraph:
        return self.network.dependencies

    @property
    def cycle(self) -> list[LaneChannel]:
        return self.network.cycle

    @property
    def lanes(self) -> int:
        return self.network.lanes

    @property
    def summary(self) -> RouteSummary:
        return self.network.summary

    @property
    def route_lengths(self) -> Array:
        return self.network.route_lengths

    def fault(self) -> str | None:
        return self.network.fault()

    def router(self, settings: SimulationSettings) -> Router:
        return self.network.router(settings)

    def tables_to_export(self) -> RoutedFabric:
        return self.network.tables_to_export()

    def record(self) -> Record:
        record = self.network.record()
        return record._replace(arrays=record.arrays | {"placement": self.placement})

    def on_fabric(self, fabric: Fabric) -> "PlacedDesign | None":
        network = self.network.on_fabric(fabric)
        return None if network is None else PlacedDesign(network, self.placement)

    def without_links(self, failed: Array) -> "PlacedDesign":
        return PlacedDesign(self.network.without_links(failed), self.placement)
