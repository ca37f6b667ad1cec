"""Fit a design into the subnet that it is for, or refuse it with a remedy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from optnet.helpers.errors import InputError, UnsafeError
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import check_room_for, find_port, list_lids
from optnet.opensm.export.settings import (
    MOST_HOPS,
    longest_tree_path,
)
from optnet.opensm.export.site_fitting import default_level_of, fit_site, free_levels
from optnet.opensm.site import Site, read_site
from optnet.routing.by_table import TableRouting
from optnet.routing.subnet.fitting import fit_subnet
from optnet.routing.subnet.routing import MANAGER, MULTICAST, SWITCHES, SubnetRouting
from optnet.routing.tables import MAX_DATA_LANES, SERVICE_LEVELS, USUAL_DATA_LANES

_TRAFFIC = {
    MULTICAST: "multicast, which IPoIB uses",
    SWITCHES: "traffic to and from the switches' own ports",
    MANAGER: "queries to the subnet manager",
}


EXTRA_LANES = 2  # that multicast and the manager may take


@dataclass(frozen=True, eq=False)
class Deployment:
    """What is known of the subnet that an export is for."""

    lanes: int | None = None  # the most to take, with multicast's and the manager's
    managers: tuple[str, ...] = ()  # the ports on which a subnet manager may run
    site: Site = field(default_factory=Site)
    one_way: bool = False  # the hosts' software never replies on the SL of the request
    replace_adaptive: bool = False  # the user agrees to turn off the site's adaptive routing

    @staticmethod
    def of(
        lanes: int | None,
        managers: Sequence[str] | None,
        site: str | Path | None,
        one_way: bool = False,
        replace_adaptive: bool = False,
    ) -> "Deployment":
        """Make one from a command's flags. `site` is the path of an opensm.conf, which is read."""
        own = read_site(Path(site)) if site else Site()
        return Deployment(lanes, tuple(managers or ()), own, one_way, replace_adaptive)

    def lane_limit(self, fabric: Fabric) -> tuple[int, str] | None:
        """The most lanes that the links and the site allow, and which of them sets that limit.

        It is None if neither sets one.
        """
        limits = []
        if narrowest := fabric.narrowest_channel():
            limits.append((narrowest[0], f"the link {fabric.describe_channel(narrowest[1])}"))
        if self.site.most_lanes < MAX_DATA_LANES:
            limits.append(
                (self.site.most_lanes, f"max_op_vls in {self.site.settings['max_op_vls'].place}")
            )
        return min(limits, default=None)

    def lanes_left_by_site(self, fabric: Fabric, only_spreads: bool) -> tuple[int, str] | None:
        """The most lanes that an export keeps for hosts' routes under the site's settings, and why.

        `only_spreads` is for routes that are safe on one lane, and use more only to spread their
        traffic. The result is None without a site.
        """
        if not self.site.lines:
            return None
        if only_spreads and self.site.uses_qos:
            return 1, "the site's QoS stands, and gives all traffic its SLs"
        if not only_spreads and (found := default_level_of(self.site)):
            place, level = found
            return 1, f"the site gives SL {level} to paths that would need their own ({place})"
        port_lanes = _port_lanes(fabric, self, self.lanes or MAX_DATA_LANES)
        return len(free_levels(self.site, port_lanes)), "the site's settings leave no more free"


@lru_cache(maxsize=1)  # A winner is tried first, and then written.
def fitted_subnet(design: TableRouting, to: Deployment) -> SubnetRouting:
    """Add switches, multicast and the manager to a design, such that all are safe together.

    It is refused, with a remedy, if they do not fit the deployment's lanes.
    """
    check_deployable(design, to)
    subnet, spare_level = _fit_into(design, to)
    _refuse_unsafe_traffic(subnet, to, spare_level)
    return subnet


def check_deployable(design: TableRouting, to: Deployment) -> None:
    """Refuse routes between hosts that are faulty, or too much for InfiniBand or this subnet."""
    rule = design.lane_rule
    list_lids(design.fabric)
    check_room_for(design.fabric, design.paths)
    if fault := design.fault():
        raise UnsafeError(f"a routing with this fault is not exported: {fault}.")
    if rule.lane_count > MAX_DATA_LANES or len(rule.turn_lanes) > SERVICE_LEVELS:
        raise InputError(
            f"this routing needs {rule.lane_count} lanes and {len(rule.turn_lanes)} SLs, and "
            f"InfiniBand has {MAX_DATA_LANES} and {SERVICE_LEVELS}. Route with fewer: see --lanes."
        )
    if rule.hop_lanes.any():
        raise InputError("InfiniBand cannot choose a lane by destination. Export another routing.")
    asked = (to.lanes, "--lanes") if to.lanes else None
    for lanes, source in filter(None, [to.lane_limit(design.fabric), asked]):
        if rule.lane_count > lanes:
            raise InputError(
                f"this routing needs {rule.lane_count} lanes, and {source} allows {lanes}. "
                f"Route with --lanes {lanes}."
            )
    if not to.one_way:
        check_replies(design)


def _fit_into(design: TableRouting, to: Deployment) -> tuple[SubnetRouting, int | None]:
    """Route the whole subnet on the lanes that the deployment allows, marking what does not fit.

    Also return an SL whose lane is left over, or None if there is none.
    """
    fabric, rule = design.fabric, design.lane_rule
    port_lanes = _port_lanes(fabric, to, rule.lane_count)
    lanes = min(port_lanes, to.lanes or port_lanes)
    managers = tuple(find_port(fabric, name, "--manager") for name in to.managers)
    if to.site.lines and rule.is_end_to_end:
        subnet = fit_site(design, to.site, port_lanes, lanes, managers)
    else:
        subnet = fit_subnet(design, lanes, managers)
    spare = [one for one in free_levels(to.site, port_lanes) if one not in subnet.own_levels]
    return subnet, spare[0] if spare else None


def _port_lanes(fabric: Fabric, to: Deployment, lane_count: int) -> int:
    """Return the lanes that the ports are taken to have, for hosts' routes on `lane_count`."""
    needed = lane_count
    if not to.site.lines:
        needed += EXTRA_LANES
    if not fabric.narrowest_channel() and needed > USUAL_DATA_LANES:
        return to.site.most_lanes
    limit = to.lane_limit(fabric)
    return limit[0] if limit else max(USUAL_DATA_LANES, lane_count, to.lanes or 0)


def _refuse_unsafe_traffic(subnet: SubnetRouting, to: Deployment, spare_level: int | None) -> None:
    """Refuse a subnet in which some traffic found no safe lane, and list the ways out.

    `spare_level` is an SL on an unused lane. A multicast tree that OpenSM cannot be held to is
    refused too.
    """
    unsafe = set(subnet.unsafe)
    is_static = subnet.lane_rule.is_end_to_end
    if is_static and longest_tree_path(subnet.fabric, subnet.tree) >= MOST_HOPS:
        raise UnsafeError("OpenSM cannot be held to so deep a multicast tree. Use optnet plugin.")
    if not unsafe:
        return
    # A site's SLs may lie on high lanes, with free ones between them.
    lanes_taken = len(subnet.own_levels) if to.site.lines else subnet.lanes_used
    lanes_wanted = lanes_taken + len(unsafe)
    remedies = ["Deploy with optnet plugin"]
    if unsafe == {MULTICAST} and to.site.partitions and spare_level is not None:
        remedies.append(
            f"add sl={spare_level} to the Default partition and export again with --site"
        )
    elif spare_level is None:
        remedies.append("route on fewer lanes, to leave one free")
    elif to.lanes and to.lanes < lanes_wanted:
        remedies.append(f"export this design again with --lanes {lanes_wanted}")
    if MANAGER in unsafe and not subnet.managers:
        remedies.append("name the manager's host with --manager")
    kinds = " or with ".join(text for kind, text in _TRAFFIC.items() if kind in unsafe)
    raise UnsafeError(f"on these lanes it can deadlock with {kinds}. {', or '.join(remedies)}.")


def check_replies(design: TableRouting) -> None:
    """Refuse a routing that can deadlock if a reply travels on the SL of its request."""
    if design.replies_can_deadlock:
        raise UnsafeError(
            "the two directions of a pair have different SLs. OpenSM marks paths reversible all "
            "the same, and replies that travel on the SL of their request can deadlock. If the "
            "hosts' software never replies so, give --one-way."
        )
