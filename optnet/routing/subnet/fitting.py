"""Find room for switches, multicast and the subnet manager beside the routes between hosts.

The hosts keep their routes and levels. The rest shares their lanes if it can, and else gets more.
"""

from dataclasses import replace

from optnet.helpers.compiling.kernels import Array
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.relayering import relayered
from optnet.routing.subnet.multicast import fitting_tree, shortest_tree, tree_roots
from optnet.routing.subnet.routing import MANAGER, MULTICAST, SWITCHES, SubnetRouting
from optnet.routing.subnet.switch_routes import (
    fit_switches,
    layer_of_turns,
    model_hosts,
    ports_to_ends,
    rule_for_ends,
)
from optnet.routing.tables import SERVICE_LEVELS


def fit_subnet(design: TableRouting, lanes: int, managers: tuple[int, ...] = ()) -> SubnetRouting:
    """Add the switches, multicast and the manager to a complete and deadlock-free routing.

    The traffic that finds no room on `lanes` lanes is marked `unsafe`. `managers` are the ends at
    which a manager may run, and without any it may be anywhere.
    """
    subnet = with_multicast(design, lanes, managers)
    return _on_first_safe_level(subnet, MANAGER, lanes, [subnet.tree])


def with_manager(subnet: SubnetRouting, manager: int, lanes: int) -> SubnetRouting:
    """Add the queries to a manager at this end, on the first choice of SLs that is safe.

    The plug-in can tell each port its SL for queries, so the pairs' own SLs are tried first. If
    nothing is `unsafe` in the result, all its traffic has been checked.
    """
    subnet = replace(subnet, managers=(manager,), unsafe=())
    for level in dict.fromkeys([None, subnet.manager_level]):
        if not (tried := replace(subnet, manager_level=level)).can_deadlock():
            return tried
    return _on_first_safe_level(replace(subnet, unsafe=(MANAGER,)), MANAGER, lanes, [subnet.tree])


def with_multicast(
    design: TableRouting, lanes: int, managers: tuple[int, ...] = ()
) -> SubnetRouting:
    """Add the switches and multicast to a routing, but not yet the manager's queries.

    The result marks those `unsafe`, and so any traffic that finds no room on `lanes` lanes.
    """
    fabric = design.fabric
    ports = ports_to_ends(fabric, design.path_ports)
    rule = rule_for_ends(fabric, design.lane_rule)
    root = fabric.end_switch[managers[0]] if managers else tree_roots(fabric)[0]
    subnet = SubnetRouting(
        fabric,
        ports,
        rule,
        shortest_tree(fabric, root),
        managers=managers,
        unsafe=(MULTICAST, MANAGER),
    )
    flat = design.on_one_lane()
    fitted = None if flat.cycle else fit_switches(fabric, ports, flat.dependencies.turns)
    if fitted is None:
        subnet = _with_switches_in_layers(subnet, lanes)
    else:
        subnet = replace(subnet, ports=fitted.ports)
    tree = fitted.tree if fitted else tree_on_first_lane(subnet)
    trees = [subnet.tree] if tree is None else [tree, subnet.tree]
    return _on_first_safe_level(subnet, MULTICAST, lanes, trees)


def _with_switches_in_layers(subnet: SubnetRouting, lanes: int) -> SubnetRouting:
    """Give switches without hosts shortest routes, in the first layer that has room.

    If there is none, the switches' traffic is marked `unsafe`.
    """
    fabric, rule = subnet.fabric, subnet.lane_rule
    ports = repair_routes(fabric, subnet.ports)[0]
    subnet = replace(subnet, ports=ports)
    if not subnet.can_deadlock():
        return subnet
    if not rule.is_end_to_end or len(subnet.host_rows) > 1:
        return replace(subnet, unsafe=(SWITCHES, *subnet.unsafe))
    alone = model_hosts(fabric) < 0
    rule = relayered(fabric, ports, rule, alone[:, None] | alone)
    if rule.lane_count <= lanes and len(rule.turn_lanes) <= SERVICE_LEVELS:
        return replace(subnet, lane_rule=rule)
    return replace(subnet, unsafe=(SWITCHES, *subnet.unsafe))


def tree_on_first_lane(subnet: SubnetRouting) -> Array | None:
    """Find a multicast tree that closes no cycle with the routes on lane 0, or return None."""
    fabric = subnet.fabric
    used = (subnet.unicast.waits[:, 0] & 1).astype(bool)
    trees = (fitting_tree(fabric, layer_of_turns(fabric, r, used), r) for r in tree_roots(fabric))
    return next((tree for tree in trees if tree is not None), None)


def _on_first_safe_level(
    subnet: SubnetRouting, traffic: str, lanes: int, trees: list[Array]
) -> SubnetRouting:
    """Put multicast or the manager's queries on SL 0, on multicast's SL, or on a lane of their own.

    The first of these that is safe is taken, and if none is, the subnet is returned as it was. On a
    shared lane multicast takes the first of `trees`, and on its own the last.
    """
    covered = replace(subnet, unsafe=tuple(kind for kind in subnet.unsafe if kind != traffic))
    tries = [(covered, level, trees[0]) for level in sorted({0, *subnet.multicast_levels})]
    level_count = len(subnet.lane_rule.turn_lanes)
    if subnet.lane_count < lanes and level_count < SERVICE_LEVELS:
        tries.append((covered.with_level(subnet.lane_count), level_count, trees[-1]))
    for tried, level, tree in tries:
        if traffic == MULTICAST:
            tried = replace(tried, tree=tree, multicast_levels=(level,))
        else:
            tried = replace(tried, manager_level=level)
        if not tried.can_deadlock():
            return tried
    return subnet
