"""The tables that the switches hold, as the library reports them at each sweep."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses
from optnet.routing.paths import ends_of_rows, lids_per_host
from optnet.routing.repair.subnet import CarriedOverRouting, completed_on_one_lane, is_whole
from optnet.routing.repair.upload_plan import with_paths
from optnet.routing.subnet.fitting import tree_on_first_lane
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import NO_ROUTE, by_destination
from optnet.routing.trees import arrivals

PORT_IS_ACTIVE, PORT_HAS_MULTICAST = 1, 2
LEAST_WORKING_SHARE = 0.75  # of the routes between leaves, for tables to be worth mending


class RunningTables(NamedTuple):
    """What each switch holds, in the order of the fabric's switches."""

    port_flags: Array  # [switch, port]
    ports: Array  # [switch, LID]

    @staticmethod
    def after(subnet: SubnetRouting, fabric: Fabric) -> "RunningTables":
        """What the library reports of `fabric`, if the switches last got the routing `subnet`."""
        carried = CarriedOverRouting(subnet, fabric)
        left = with_paths(carried.subnet(), lids_per_host(fabric))
        lids, channels = _lids_of_rows(fabric), fabric.channels
        ports = np.full((fabric.switch_count, lids.max() + 1), NO_ROUTE, np.uint8)
        ports[:, lids] = left.ports.T
        flags = np.where(left.tree, PORT_IS_ACTIVE | PORT_HAS_MULTICAST, PORT_IS_ACTIVE)
        flags[carried.added_channels] = 0
        port_flags = np.zeros((fabric.switch_count, 256), np.uint8)
        port_flags[channels.source, channels.port] = flags
        return RunningTables(port_flags, ports)

    def inactive_channels(self, fabric: Fabric) -> Array:
        """A mask of the channels that carry no packets until this sweep has ended."""
        return ~self._channels_with(PORT_IS_ACTIVE, fabric)

    def routing_of(self, fabric: Fabric) -> SubnetRouting:
        """The tables as a routing on one lane, since they do not tell their SLs."""
        lids = _lids_of_rows(fabric)
        is_known = lids < self.ports.shape[1]
        ports = np.full((len(lids), fabric.switch_count), NO_ROUTE, np.uint8)
        ports[is_known] = self.ports.T[lids[is_known]]
        rule = by_destination(fabric, np.zeros(len(fabric.end_switch)))
        return SubnetRouting(fabric, ports, rule, self._channels_with(PORT_HAS_MULTICAST, fabric))

    def working_routing_of(self, fabric: Fabric) -> SubnetRouting:
        """As `routing_of`, with gaps for the entries that lead into an inactive channel."""
        subnet, is_inactive = self.routing_of(fabric), self.inactive_channels(fabric)
        if not is_inactive.any():
            return subnet
        taken = fabric.channels.at[np.arange(fabric.switch_count), subnet.ports]
        is_gap = np.append(is_inactive, False)[taken]
        return replace(subnet, ports=np.where(is_gap, np.uint8(NO_ROUTE), subnet.ports))

    def _channels_with(self, flag: int, fabric: Fabric) -> Array:
        return self.port_flags[fabric.channels.source, fabric.channels.port] & flag > 0


def _lids_of_rows(fabric: Fabric) -> Array:
    """The LID of each row of a subnet's table that has a path for each of the hosts' LIDs."""
    addresses, further = end_addresses(fabric), np.arange(1, lids_per_host(fabric))
    ends = ends_of_rows(fabric, len(addresses) + len(further) * fabric.host_count)
    paths = np.append(np.zeros(len(addresses), int), further.repeat(fabric.host_count))
    return addresses["lid"][ends] + paths % (1 << addresses["lmc"][ends])


def differs_from(running: SubnetRouting, own: SubnetRouting) -> bool:
    """Whether any route to a host works by other entries than those that `own` has for it."""
    ours = with_paths(own, len(running.host_rows)).ports[running.host_rows]
    theirs = running.ports[running.host_rows]
    is_other = (ours != theirs) & (ours != NO_ROUTE) & (theirs != NO_ROUTE)
    return bool(is_other.any() and (is_other & arrivals(running.fabric, theirs)).any())


def is_worth_keeping(running: SubnetRouting) -> bool:
    """Whether most routes between hosts work, and they cannot deadlock on one lane."""
    fabric = running.fabric
    arrives = arrivals(fabric, running.ports[running.host_rows])[..., fabric.edge_switches]
    is_remote = fabric.host_switch[:, None] != fabric.edge_switches
    if not is_remote.any() or arrives[:, is_remote].mean() < LEAST_WORKING_SHARE:
        return False
    return not running.between_hosts().on_one_lane().cycle


def with_likely_tree(running: SubnetRouting) -> SubnetRouting:
    """Return the routing with a guess at its multicast tree, if the tree is not known.

    The library does not read the tree from the switches. The guess is any tree that closes no
    loop with the routes.
    """
    tree = None if running.tree.any() else tree_on_first_lane(running)
    return running if tree is None else replace(running, tree=tree)


def made_whole(running: SubnetRouting) -> SubnetRouting:
    """The routing itself if it is whole and safe on any lanes, and else the nearest that is."""
    running = with_likely_tree(running)
    if is_whole(running) and running.is_safe_on_any_lanes:
        return running
    return completed_on_one_lane(running)
