"""What an administrator must be told about an export."""

from optnet.infiniband.settings import MOST_HOPS, PARTITIONS, longest_tree_path
from optnet.infiniband.site import Site
from optnet.routing.dependencies import dependency_graph
from optnet.routing.routed import RoutedFabric
from optnet.routing.subnet import MANAGER, MULTICAST, SWITCHES, SubnetRouting
from optnet.routing.tables import USUAL_DATA_LANES, Routing

_TRAFFIC = {
    MULTICAST: "multicast, which IPoIB uses",
    SWITCHES: "traffic to and from the switches' own ports",
    MANAGER: "queries to the subnet manager",
}


def dangers(subnet: SubnetRouting, site: Site, spare_level: int | None) -> list[str]:
    """What can still deadlock, with the mend. `spare_level` is an SL on an unused lane."""
    unsafe = set(subnet.unsafe)
    if longest_tree_path(subnet.fabric, subnet.tree) >= MOST_HOPS:
        return ["NOT SAFE: OpenSM cannot be held to so deep a multicast tree. Use optnet plugin."]
    mends = ["Deploy with optnet plugin"]
    if unsafe == {MULTICAST} and site.partitions and spare_level is not None:
        mends.append(f"add sl={spare_level} to the Default partition and export again")
    elif spare_level is not None:
        lanes = len(subnet.own_levels) + len(unsafe)
        mends.append(f"export this design again with --lanes {lanes}")
    else:
        mends.append("route on fewer lanes, to leave one free")
    if MANAGER in unsafe and not subnet.managers:
        mends.append("name the manager's host with --manager")
    kinds = " or with ".join(text for kind, text in _TRAFFIC.items() if kind in unsafe)
    if not kinds:
        return []
    return [f"NOT SAFE with {kinds}: on these lanes it can deadlock. {', or '.join(mends)}."]


def conditions(design: RoutedFabric, subnet: SubnetRouting, site: Site) -> list[str]:
    """What the safety of an export rests on."""
    rule, lanes = design.routing.lane_rule, subnet.lanes_used
    if lanes == 1 and subnet.is_safe_on_any_lanes:
        said = (
            "It uses one lane, and is safe with any host software: hosts, switches, the manager "
            "and multicast cannot deadlock on any SLs, until a cable or a host changes."
        )
        dropped = ["The site's QoS stands, so the routing's own SLs are left out."]
        return [said, *(dropped if rule.lane_count > 1 else [])]
    said = (
        f"It uses {lanes} lanes, and every port needs that many."
        if lanes > 1
        else "It uses one lane."
    )
    if lanes > design.lanes:
        said += f" Hosts' routes take {design.lanes}, and multicast or management needs the rest."
    if not design.on_one_lane().cycle:
        said += " The routes between hosts cannot deadlock on any lanes."
        if rule.levels.any():
            said += " Only host software that asks the subnet manager for its SL gains from them."
    elif rule.levels.any():
        said += (
            " Host software must ask the subnet manager for its SL: with a fixed SL, as UCX has by "
            "default, it can deadlock. Where that cannot be had, route with --lanes 1."
        )
    lines = [said]
    if any(subnet.multicast_levels) and not site.partitions:
        lines.append(
            f"Multicast has SL {subnet.multicast_levels[0]}, set in {PARTITIONS}. If you have "
            "partitions of your own, export with --site."
        )
    if subnet.manager_level:
        lines.append(f"Queries to the subnet manager have SL {subnet.manager_level}.")
    if lanes > USUAL_DATA_LANES:
        lines.append(f"Most switches have only {USUAL_DATA_LANES} data lanes: see --lanes.")
    if _replies_can_deadlock(design):
        lines.append(
            "The two directions of a pair have different SLs. OpenSM marks paths reversible all "
            "the same, and replies that travel on the SL of their request can deadlock."
        )
    return lines


def _replies_can_deadlock(design: RoutedFabric) -> bool:
    replies = Routing(design.routing.ports, design.routing.lane_rule.reversed())
    return bool((design.dependencies | dependency_graph(design.fabric, replies)).find_cycle())
