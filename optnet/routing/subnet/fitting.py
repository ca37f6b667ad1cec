"""Find room for switches, multicast and the subnet manager beside the routes between hosts.

The hosts keep their routes and levels. The rest shares their lanes if it can, and else gets more.
"""

from dataclasses import replace

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.relayering import relayered
from optnet.routing.subnet.multicast import fitting_tree, shortest_tree, tree_roots
from optnet.routing.subnet.routing import MANAGER, MULTICAST, SWITCHES, SubnetRouting
from optnet.routing.subnet.switch_routes import (
    first_hosts,
    fit_switches,
    layer_of_turns,
    ports_to_ends,
    rule_for_ends,
)
from optnet.routing.tables import SERVICE_LEVELS


def fit_subnet(design: TableRouting, lanes: int, managers: tuple[int, ...] = ()) -> SubnetRouting:
    """`design` must be complete and deadlock-free. What does not fit `lanes` is marked unsafe."""
    subnet = with_multicast(design, lanes, managers)
    return _place(subnet, MANAGER, lanes, [subnet.tree])


def with_manager(subnet: SubnetRouting, manager: int, lanes: int) -> SubnetRouting:
    """Each port is told its SL for queries. If nothing is `unsafe`, all has been checked."""
    subnet = replace(subnet, managers=(manager,), unsafe=())
    for level in dict.fromkeys([None, subnet.manager_level]):
        if not (tried := replace(subnet, manager_level=level)).can_deadlock():
            return tried
    return _place(replace(subnet, unsafe=(MANAGER,)), MANAGER, lanes, [subnet.tree])


def with_multicast(
    design: TableRouting, lanes: int, managers: tuple[int, ...] = ()
) -> SubnetRouting:
    """With the switches and multicast placed, but not yet the manager's queries."""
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
        subnet = _layer_switches(subnet, lanes)
    else:
        subnet = replace(subnet, ports=fitted.ports)
    tree = fitted.tree if fitted else _tree_on_first_lane(subnet)
    trees = [subnet.tree] if tree is None else [tree, subnet.tree]
    return _place(subnet, MULTICAST, lanes, trees)


def _layer_switches(subnet: SubnetRouting, lanes: int) -> SubnetRouting:
    """Switches without hosts take shortest routes, in the first layer that has room."""
    fabric, rule = subnet.fabric, subnet.lane_rule
    ports = repair_routes(fabric, subnet.ports)[0]
    subnet = replace(subnet, ports=ports)
    if not subnet.can_deadlock():
        return subnet
    if not rule.is_end_to_end or len(subnet.host_rows) > 1:
        return replace(subnet, unsafe=(SWITCHES, *subnet.unsafe))
    alone = first_hosts(fabric) < 0
    rule = relayered(fabric, ports, rule, alone[:, None] | alone)
    if rule.lane_count <= lanes and len(rule.turn_lanes) <= SERVICE_LEVELS:
        return replace(subnet, lane_rule=rule)
    return replace(subnet, unsafe=(SWITCHES, *subnet.unsafe))


def _tree_on_first_lane(subnet: SubnetRouting) -> Array | None:
    fabric: Fabric = subnet.fabric
    used = (subnet.unicast.waits[:, 0] & 1).astype(bool)
    trees = (fitting_tree(fabric, layer_of_turns(fabric, r, used), r) for r in tree_roots(fabric))
    return next((tree for tree in trees if tree is not None), None)


def _place(subnet: SubnetRouting, traffic: str, lanes: int, trees: list[Array]) -> SubnetRouting:
    """On level 0, with multicast, or on a lane of its own: the first of these that is safe."""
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
