"""Put a routing's levels on the SLs that a site leaves free, or name the conflict."""

from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.opensm.site import Site
from optnet.routing.by_table import TableRouting
from optnet.routing.subnet.fitting import fit_subnet
from optnet.routing.subnet.routing import MANAGER, MULTICAST, ExtraLevel, SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS, by_destination

_ONE_LANE = "Route with --lanes 1, whose routes are safe on any SL"


def free_levels(site: Site, port_lanes: int) -> list[int]:
    """List the SLs that a routing may take: 0, and one for each lane that the site does not use."""
    lanes = site.lanes_of_levels(port_lanes)
    rules = site.policy.rules if site.policy else []
    taken = {0, site.number("sm_sl"), *site.multicast_levels, *(rule.level for rule in rules)}
    taken_lanes = lanes[[level % SERVICE_LEVELS for level in taken]]
    lowest_level: dict[int, int] = {}  # by lane
    for level in np.flatnonzero(site.usable_levels(port_lanes)).tolist():
        if lanes[level] not in taken_lanes:
            lowest_level.setdefault(lanes[level], level)
    return [0, *sorted(lowest_level.values())]


def fit_site(
    design: TableRouting, site: Site, port_lanes: int, lanes: int, managers: tuple[int, ...]
) -> SubnetRouting:
    """Route the whole subnet on the SLs that the site leaves free, or refuse a conflict with it.

    At most `lanes` lanes are taken, of the `port_lanes` that the ports have.
    """
    fabric, free = design.fabric, free_levels(site, port_lanes)
    subnet = fit_subnet(design, min(lanes, len(free)), managers)
    if subnet.is_safe_on_any_lanes and (site.uses_qos or subnet.lane_count == 1):
        rule = by_destination(fabric, np.zeros(len(fabric.end_switch)))
        return replace(subnet, lane_rule=rule)
    if subnet.lane_count > len(free):
        setting = site.between_switches("sl2vl") or site.between_switches("vlarb_low")
        place = f"{setting.place}: " if setting else ""
        raise InputError(
            f"{place}this routing needs {subnet.lane_count} lanes, and the site's settings leave "
            f"{len(free)} free. Route with --lanes {len(free)}."
        )
    subnet = _on_levels(subnet, np.array(free), site.lanes_of_levels(port_lanes))
    if design.on_one_lane().cycle:
        _check_default_levels(site)
    if site.partitions:
        subnet = _with_sites_level(subnet, MULTICAST, multicast_levels=tuple(site.multicast_levels))
    if site.number("sm_sl"):
        subnet = _with_sites_level(subnet, MANAGER, manager_level=site.number("sm_sl"))
    return _with_rules_of(site, subnet)


def _on_levels(subnet: SubnetRouting, level_for: Array, lanes: Array) -> SubnetRouting:
    """Renumber a subnet's SLs: n becomes `level_for[n]`. `lanes` has the lane of each new SL."""
    rule = subnet.lane_rule
    rule = rule._replace(
        levels=level_for[rule.levels], turn_lanes=lanes.reshape(-1, 1, 1), entry_lanes=lanes
    )
    return replace(
        subnet,
        lane_rule=rule,
        multicast_levels=tuple(level_for[list(subnet.multicast_levels)].tolist()),
        manager_level=int(level_for[subnet.manager_level]),
    )


def _with_sites_level(subnet: SubnetRouting, traffic: str, **levels: object) -> SubnetRouting:
    """Put one kind of traffic on the SL that the site has set, and mark it `unsafe` if it is so.

    `levels` are the fields of the subnet that hold that SL.
    """
    others = tuple(kind for kind in subnet.unsafe if kind != traffic)
    tried = replace(subnet, unsafe=others, **levels)  # type: ignore[arg-type]
    return replace(tried, unsafe=(*others, traffic)) if tried.can_deadlock() else tried


def _with_rules_of(site: Site, subnet: SubnetRouting) -> SubnetRouting:
    """Add the SLs that the site's policy and partitions give, and refuse one that can deadlock.

    A pair that a rule matches is checked on that rule's SL, and on its own as well.
    """
    fabric = subnet.fabric
    services: list[ExtraLevel] = []
    everyone = np.ones(len(fabric.end_switch), bool)
    for one in site.partitions:
        if one.level and not site.policy and not one.is_default:
            services.append(ExtraLevel(everyone, everyone, one.level, one.place))
    if site.policy:
        services += [rule.as_extra_level(fabric) for rule in site.policy.rules]
        if site.policy.default_level:
            services.append(
                ExtraLevel(everyone, everyone, site.policy.default_level, site.policy.default.place)
            )
    for count, service in enumerate(services, 1):
        if replace(subnet, services=tuple(services[:count])).can_deadlock():
            raise InputError(
                f"{service.place}: this gives SL {service.level} to pairs whose routes can "
                f"deadlock on it. {_ONE_LANE}."
            )
    return replace(subnet, services=tuple(services))


def default_level_of(site: Site) -> tuple[str, int] | None:
    """Find a default SL other than 0, which an export's rules would hide. Return its place and it.

    Such are the policy's default level and qos-ulps, or without a policy the partitions' SLs.
    """
    if site.policy:
        hidden = [(rule.place, rule.level) for rule in site.policy.rules if rule.is_ulp]
        hidden += [(site.policy.default.place, site.policy.default_level)]
    else:
        hidden = [(one.place, one.level) for one in site.partitions if not one.is_default]
    return next(((place, level) for place, level in hidden if level), None)


def _check_default_levels(site: Site) -> None:
    """Refuse a site that gives a default SL other than 0, for routes that need their own SLs."""
    if found := default_level_of(site):
        place, level = found
        raise InputError(
            f"{place}: SL {level} is given here to paths that this routing needs on SLs of "
            f"its own. {_ONE_LANE}."
        )
