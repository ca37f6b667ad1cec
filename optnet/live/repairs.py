"""Candidates for a changed fabric, the least upsetting first. The engine checks each."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.relayering import relayered
from optnet.routing.layering import Layering
from optnet.routing.repair.added_links import use_added_links
from optnet.routing.repair.previous import NEW
from optnet.routing.repair.subnet import CarriedOverRouting, completed_on_one_lane, filled_from
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.subnet.routing import MANAGER, SubnetRouting
from optnet.routing.tables import delivering

Search = Callable[[TableRouting], TableRouting | None]


def fitted(design: TableRouting, lanes: int) -> Iterator[SubnetRouting]:
    """With room for switches and multicast. Routes that fit one lane give way, if they must."""
    subnet = with_multicast(design, lanes)
    if subnet.unsafe == (MANAGER,):
        yield subnet
    if not design.on_one_lane().cycle:
        yield completed_on_one_lane(subnet)


def host_tables(subnet: SubnetRouting) -> TableRouting:
    """Without the levels that only multicast and the manager have."""
    routing = subnet.between_hosts()
    rule = routing.lane_rule
    used = slice(int(rule.levels.max()) + 1)
    rule = rule._replace(turn_lanes=rule.turn_lanes[used], entry_lanes=rule.entry_lanes[used])
    return TableRouting(subnet.fabric, routing.path_ports, rule)


def repairs(
    reference: CarriedOverRouting, last: CarriedOverRouting | None, lanes: int, search_from: Search
) -> Iterator[SubnetRouting]:
    """They keep to `last`, but go back to `reference` as its cables return."""
    if reference.old.is_safe_on_any_lanes:
        yield _on_one_lane(reference, last)
        return
    has_its_cables = (reference.old_channel != NEW).sum() == len(reference.old.tree)
    start = reference if has_its_cables or not last else last
    if start.old.is_safe_on_any_lanes:
        yield _on_one_lane(start, None)
        return
    design = _repaired(start)
    if not design.cycle:
        yield from fitted(design, lanes)
    rule = design.lane_rule
    if rule.is_end_to_end and rule.is_symmetric:
        found = search_from(host_tables(start.old))
        yield from fitted(found, lanes) if found and not found.fault() else ()


def _on_one_lane(reference: CarriedOverRouting, last: CarriedOverRouting | None) -> SubnetRouting:
    first = subnet = reference.subnet()
    has_new_cables = not last or len(last.added_channels)
    if last:
        order = (first, last.subnet()) if has_new_cables else (last.subnet(), first)
        subnet = filled_from(*order)
        subnet = replace(subnet, lane_rule=first.lane_rule)
    subnet = completed_on_one_lane(subnet)
    if not (has_new_cables and len(reference.added_channels)):
        return subnet
    fabric, ports = subnet.fabric, subnet.ports.copy()
    for rows in subnet.host_rows:
        ports[rows] = use_added_links(fabric, Layering(ports[rows]), reference.added_channels).ports
    return completed_on_one_lane(replace(subnet, ports=ports, lane_rule=first.lane_rule))


def _repaired(start: CarriedOverRouting) -> TableRouting:
    """Broken routes take the shortest way round, on their old levels if that is safe."""
    fabric, old = start.fabric, host_tables(start.subnet(copy_for_new_hosts=True))
    ports, broken = repair_routes(fabric, delivering(fabric, old.ports))
    design = TableRouting(fabric, ports, old.lane_rule)
    if design.cycle:
        moved = broken[:, fabric.host_switch]
        design = TableRouting(
            fabric, ports, relayered(fabric, ports, old.lane_rule, np.asarray(moved))
        )
    if not len(start.added_channels) or not design.lane_rule.is_end_to_end:
        return design
    layering = Layering(ports, design.lane_rule.pair_levels())
    return use_added_links(fabric, layering, start.added_channels).on(fabric)
