"""The engine's use of the one repair: which routing it starts from, and the subnets it makes."""

from collections.abc import Iterator
from dataclasses import replace

from optnet.routing.repair.repairer import Repairer, RepairResult
from optnet.routing.repair.subnet import (
    CarriedOverRouting,
    completed_on_one_lane,
    host_tables,
    lanes_left_to_hosts,
    subnets_around,
)
from optnet.routing.subnet.routing import SubnetRouting
from optnet.traffic.cluster_traffic import ClusterTraffic


class SubnetRepairs:
    """Offers repaired subnets to the engine, which checks each and takes the first that passes."""

    def __init__(self) -> None:
        self._prepared: tuple[SubnetRouting, Repairer] | None = None

    def prepare(self, subnet: SubnetRouting) -> None:
        """Do now all of a repair of `subnet` that does not depend on what fails."""
        self._repairer_of(subnet).prepare()

    def candidates(
        self,
        reference: CarriedOverRouting,
        last: CarriedOverRouting | None,
        lanes: int,
        effort: float,
        deadline: float,
        traffic: ClusterTraffic,
    ) -> Iterator[SubnetRouting]:
        """Yield repairs of the `last` routing, or of the `reference` as its cables return."""
        start, spare = _starting_point(reference, last)
        repairer = self._repairer_of(start.old)
        host_lanes = (
            None if repairer.needs_one_lane_only else lanes_left_to_hosts(reference.old, lanes)
        )
        spare_routes = spare.subnet() if spare else None
        result = repairer.repair(start.after, effort, host_lanes, spare_routes, deadline, traffic)
        is_on_one_lane = start.old.is_safe_on_any_lanes
        if (result.is_searched or not is_on_one_lane) and not result.routing.cycle:
            yield from subnets_around(result.routing, lanes)
        if is_on_one_lane:
            # A host that returns gets the service levels that it had before.
            with_levels = reference if reference.old.is_safe_on_any_lanes else start
            yield replace(_mended_subnet(start, result), lane_rule=with_levels.lane_rule())
            return
        # The lanes that mending has added may have left no room for multicast or the manager.
        own_lanes = repairer.routing.lane_rule.lane_count
        if effort and own_lanes < result.routing.lane_rule.lane_count <= (host_lanes or 0):
            result = repairer.repair(start.after, effort, own_lanes, deadline=deadline)
            if result.is_searched:
                yield from subnets_around(result.routing, lanes)

    def _repairer_of(self, subnet: SubnetRouting) -> Repairer:
        """The repairer for a subnet. The last one is kept, with the work that it has prepared."""
        if self._prepared is None or self._prepared[0] is not subnet:
            on_one_lane = subnet if subnet.is_safe_on_any_lanes else None
            self._prepared = subnet, Repairer(host_tables(subnet), on_one_lane)
        return self._prepared[1]


def _starting_point(
    reference: CarriedOverRouting, last: CarriedOverRouting | None
) -> tuple[CarriedOverRouting, CarriedOverRouting | None]:
    """The routing to repair, and another whose routes may fill its gaps."""
    if not reference.old.is_safe_on_any_lanes:
        lacks_cables = len(reference.dead_channels) > 0
        return (last if last and lacks_cables else reference), None
    if last is None or len(last.added_channels):
        return reference, last
    return last, (None if last.is_only_loss else reference)


def _mended_subnet(start: CarriedOverRouting, result: RepairResult) -> SubnetRouting:
    """Mend the multicast tree and the routes to the switches around those between hosts."""
    if result.subnet is not None:
        return result.subnet
    subnet = start.subnet()
    ports = subnet.ports.copy()
    ports[subnet.host_rows] = (result.mended or result.routing).path_ports
    return completed_on_one_lane(replace(subnet, ports=ports))
