"""The engine's use of the one repair: which routing it starts from, and the subnets it makes."""

from collections.abc import Iterator
from dataclasses import replace

from optnet.routing.repair.repairer import Repairer, RepairResult
from optnet.routing.repair.subnet import (
    CarriedOverRouting,
    completed_on_one_lane,
    host_tables,
    subnets_around,
)
from optnet.routing.subnet.routing import SubnetRouting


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
    ) -> Iterator[SubnetRouting]:
        """They keep to the `last` routing, but go back to the `reference` as its cables return."""
        if reference.old.is_safe_on_any_lanes:
            if last is None or len(last.added_channels):
                start, spare = reference, last
            else:
                start, spare = last, None if last.is_only_loss else reference
        else:
            start = last if last and len(reference.dead_channels) else reference
            spare = None
        repairer, fabric = self._repairer_of(start.old), start.after
        if start.old.is_safe_on_any_lanes:
            spare_routes = spare.subnet() if spare else None
            result = repairer.repair(fabric, effort, spare=spare_routes, deadline=deadline)
            if result.is_searched:
                yield from subnets_around(result.routing, lanes)
                result = repairer.repair(fabric, spare=spare_routes)
            # A host that returns gets the service levels that it had before.
            with_levels = reference if reference.old.is_safe_on_any_lanes else start
            yield replace(_whole_subnet(start, result), lane_rule=with_levels.lane_rule())
            return
        mended = repairer.repair(fabric).routing
        if not mended.cycle:  # Spare lanes are used before any search.
            yield from subnets_around(mended, lanes)
        result = repairer.repair(fabric, effort, deadline=deadline)
        if result.is_searched:
            yield from subnets_around(result.routing, lanes)

    def _repairer_of(self, subnet: SubnetRouting) -> Repairer:
        if self._prepared is None or self._prepared[0] is not subnet:
            on_one_lane = subnet if subnet.is_safe_on_any_lanes else None
            self._prepared = subnet, Repairer(host_tables(subnet), on_one_lane)
        return self._prepared[1]


def _whole_subnet(start: CarriedOverRouting, result: RepairResult) -> SubnetRouting:
    """Mend the multicast tree and the routes to the switches around those between hosts."""
    if result.subnet is not None:
        return result.subnet
    subnet = start.subnet()
    ports = subnet.ports.copy()
    ports[subnet.host_rows] = result.routing.path_ports
    return completed_on_one_lane(replace(subnet, ports=ports))
