"""The one answer to what the routes are after a fabric has changed.

A repair first mends the routes that are broken, and leaves the others alone. With an effort above
0 it then searches, if the mended routes slow a cluster down or need too many lanes.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.connectivity import stranded_switches
from optnet.network.dead_ends import dead_ends
from optnet.network.drained_fabric import drained_links_of
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.deadlock.turns import keep_to_turns
from optnet.routing.engines.relayering import relayered
from optnet.routing.layering import Layering
from optnet.routing.levels import is_cluster
from optnet.routing.paths import on_paths
from optnet.routing.repair.added_links import use_added_links
from optnet.routing.repair.change import FabricChange
from optnet.routing.repair.mending import Mender
from optnet.routing.repair.subnet import (
    CarriedOverRouting,
    completed_on_one_lane,
    filled_from,
    lanes_left_to_hosts,
    subnets_around,
    turns_for_mending,
)
from optnet.routing.repair.tuning import is_enough_for, tuned_if_it_pays
from optnet.routing.search.routes import search_routes
from optnet.routing.search.task import LANES, TablesInUse
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.subnet.switch_routes import ports_to_ends, rule_for_ends
from optnet.routing.tables import MAX_LANES, NO_ROUTE, USUAL_DATA_LANES, delivering, one_lane
from optnet.routing.trees import arrivals, senders_by_entry
from optnet.traffic.cluster_traffic import ClusterTraffic

PLUGIN_EFFORT = 2.5  # what the plug-in spends on a repair within a sweep
MOST_EFFORT = 10**6


def checked_effort(given: float | str) -> float:
    """The effort that a user has asked for, as a number or by the word `plugin`."""
    if given == "plugin":
        return PLUGIN_EFFORT
    with suppress(ValueError):
        if 0 <= float(given) <= MOST_EFFORT:
            return float(given)
    raise InputError(
        f"'{given}' is no effort. Give a number from 0 to {MOST_EFFORT:,}, or plugin for the "
        f"{PLUGIN_EFFORT:g} that the plug-in spends."
    )


def usual_lane_limit(routing: TableRouting) -> int:
    """The lanes that a subnet may use in all, unless the user says, if `routing` needs several."""
    return max(USUAL_DATA_LANES, routing.lane_rule.lane_count)


def repair(
    routing: TableRouting, fabric: Fabric, effort: float = 0, lanes: int | None = None
) -> TableRouting:
    """Repair a routing for `fabric`, which is its own fabric after some change.

    The result has been checked for deadlock, and the same arguments give the same tables on any
    machine. See `Repairer`, which is quicker for many changes to one routing.
    """
    repaired = Repairer(routing).repair(fabric, effort, lanes).routing
    if repaired.cycle:
        raise InputError(f"the repaired routes need more than {MAX_LANES} lanes. Route afresh.")
    return repaired


class RepairResult(NamedTuple):
    """A repaired routing, and what it took."""

    routing: TableRouting
    fits_lanes: bool  # whether the mended routes were safe on the lanes that they had
    mended: TableRouting | None = None  # what a search began with, if its result was taken
    subnet: SubnetRouting | None = None  # the whole mended subnet, if mending had to make one

    @property
    def is_searched(self) -> bool:
        """Whether the routing is the result of a search, and not just the mended one."""
        return self.mended is not None


@dataclass(frozen=True, eq=False)
class Repairer:
    """Repairs one routing for any number of changes to its fabric.

    Routes that are safe on one lane stay so, and leave room for multicast. Other routes take the
    shortest way round, and their pairs move to other lanes if they must.
    """

    routing: TableRouting
    # The routing with its multicast tree and the routes to its switches, if it has those already.
    # It must be safe on any lanes.
    subnet: SubnetRouting | None = None

    def repair(
        self,
        fabric: Fabric,
        effort: float = 0,
        lanes: int | None = None,
        spare: SubnetRouting | None = None,
        deadline: float = math.inf,
        traffic: ClusterTraffic | None = None,
    ) -> RepairResult:
        """Return a complete routing of `fabric`, which is the routing's own after some change.

        `effort` is counted in work. Mended routes may take `lanes` without a search, by default as
        many as the plug-in would give them. If those do not suffice the result has more, and it can
        deadlock only if no number does.

        On one lane, a broken route first tries that of `spare`, a routing of `fabric` with gaps. A
        search that meets the `deadline`, as `time.time()` counts, is cut short, and may then give
        other tables. A cluster is tuned for `traffic`, by default all its hosts' all-to-alls.
        """
        if len(stranded_switches(fabric)):
            raise InputError(f"{fabric.name}: the fabric is disconnected. Add the missing link.")
        change = FabricChange(self.routing.fabric, fabric)
        if not self._can_search(effort):
            effort = 0
        if not self.needs_one_lane_only:
            return self._repair_on_lanes(change, effort, lanes, deadline)
        mended = self._mend_on_one_lane(change, spare)
        if effort == 0 or not self._has_moved_routes(change, mended.routing):
            return mended
        faster = tuned_if_it_pays(mended.routing, effort, deadline, traffic or ClusterTraffic())
        return mended if faster is None else mended._replace(routing=faster, mended=mended.routing)

    def keeps_mended_tables(self, effort: float, fits_lanes: bool) -> bool:
        """Whether a repair with that effort is sure to end with the tables that `mender` gives."""
        if self.needs_one_lane_only:
            return not self._can_search(effort)
        return fits_lanes or (self.routing.paths == 1 and not self._can_search(effort))

    def prepare(self) -> None:
        """Do now the part of the work that is the same for every loss."""
        _ = self.mender

    @cached_property
    def needs_one_lane_only(self) -> bool:
        """Whether the routes would be safe if they all shared a lane."""
        return self.subnet is not None or not self._on_one_lane.cycle

    @cached_property
    def mender(self) -> Mender | None:
        """What mends a mere loss of links and switches, or None if the routing has gaps already."""
        fabric, ports = self.routing.fabric, self.routing.path_ports
        if self.subnet is None and self.routing.incompleteness():
            return None
        if not self.needs_one_lane_only:
            return Mender(fabric, ports, np.ones(fabric.channels.turn_count, bool))
        permitted = turns_for_mending(self._on_one_lane, self._whole_subnet.tree)
        # A mended route may join any other, so those that carry nothing must keep to the turns too.
        return Mender(fabric, keep_to_turns(fabric, ports, permitted), permitted)

    @cached_property
    def _usual_lanes(self) -> int:
        """The lanes that the plug-in leaves to the hosts by default, when it has this routing."""
        most = usual_lane_limit(self.routing)
        if self.routing.fault():
            return most
        subnet = next(subnets_around(self.routing, most), None)
        return most if subnet is None else lanes_left_to_hosts(subnet, most)

    def _can_search(self, effort: float) -> bool:
        """Whether there is a search for such a routing, and the effort is enough for its size."""
        return is_enough_for(effort, self.routing) and self._suits_a_search

    @cached_property
    def _suits_a_search(self) -> bool:
        """Whether it is a cluster's on one lane, or has one path and one lane for each pair."""
        if self.needs_one_lane_only:
            return is_cluster(self.routing.fabric)
        routing = self.routing
        if routing.paths > 1 or not routing.keeps_pairs_on_one_lane:
            return False
        return routing.lane_rule.is_symmetric

    def _has_moved_routes(self, change: FabricChange, mended: TableRouting) -> bool:
        """Whether the change has added anything, or made an entry of the tables move."""
        kept = change.renumbered_ports(self.routing.path_ports)
        return not (change.is_only_loss and np.array_equal(kept, mended.path_ports))

    @cached_property
    def _on_one_lane(self) -> TableRouting:
        return self.routing.on_one_lane()

    @cached_property
    def _whole_subnet(self) -> SubnetRouting:
        """The subnet that was given, or else the one that the plug-in would make of the routing."""
        if self.subnet is not None:
            return self.subnet
        fabric = self.routing.fabric
        if not self.routing.incompleteness():
            return with_multicast(self._on_one_lane, 1)
        ports = ports_to_ends(fabric, self.routing.path_ports)
        no_tree = np.zeros(len(fabric.channels.source), bool)
        return SubnetRouting(fabric, ports, rule_for_ends(fabric, one_lane(fabric)), no_tree)

    def _mend_loss(self, change: FabricChange) -> Array | None:
        """The tables with only their broken routes moved, or None if that cannot be done."""
        if not change.is_only_loss or self.mender is None:
            return None
        mended = self.mender.mend(change.dead_channels, change.is_switch_lost)
        if mended is None:
            return None
        fabric = change.after
        ports = change.renumbered_ports(self.mender.tables_with(mended))
        self._mend_past_drained_switches(change, ports)
        if len(fabric.edge_switches) == fabric.switch_count:
            return ports
        # Entries that no route between hosts passes cannot deadlock, so they stay if they can.
        if not np.array_equal(self.mender.path_ports, self.routing.path_ports):
            in_use = change.renumbered_ports(self.routing.path_ports)
            ports = delivering(fabric, np.where(senders_by_entry(fabric, ports) > 0, ports, in_use))
        elif not (ports == NO_ROUTE).any():
            return ports
        return repair_routes(fabric, ports)[0]

    def _mend_past_drained_switches(self, change: FabricChange, ports: Array) -> None:
        """Give the mended `ports` the routes that they would have without the drained switches.

        The routes into a dead end's last link are otherwise mended after all others, which
        balances them worse. The dead ends keep their own entries, and the routes to their hosts.
        """
        before, after = change.before, change.after
        if not len(drained := drained_links_of(after)):
            return
        is_gone = dead_ends(after) & ~dead_ends(before)[change.old_switch]
        if not is_gone[drained[:, ::2]].any():
            return
        is_lost = change.is_switch_lost
        is_lost[change.old_switch[is_gone]] = True
        is_dead = is_lost[before.channels.source] | is_lost[before.channels.target]
        is_dead[change.dead_channels] = True
        assert self.mender is not None
        if (mended := self.mender.mend(np.flatnonzero(is_dead), is_lost)) is not None:
            among_the_rest = np.outer(~is_gone[after.host_switch], ~is_gone)
            tables = change.renumbered_ports(self.mender.tables_with(mended))
            np.copyto(ports, tables, where=among_the_rest)

    def _mend_on_one_lane(self, change: FabricChange, spare: SubnetRouting | None) -> RepairResult:
        """Mend within the turns that the old routing leaves, or else within ones chosen anew."""
        if spare is None and (ports := self._mend_loss(change)) is not None:
            return RepairResult(change.with_old_lanes(self.routing, ports), True)
        fabric, subnet = change.after, CarriedOverRouting(self._whole_subnet, change.after).subnet()
        if spare is not None:
            subnet = filled_from(subnet, spare)
        subnet = completed_on_one_lane(subnet)
        if len(change.added_channels):
            ports = subnet.ports.copy()
            for rows in subnet.host_rows:
                one_path = Layering(ports[rows])
                ports[rows] = use_added_links(fabric, one_path, change.added_channels).ports
            subnet = completed_on_one_lane(replace(subnet, ports=ports))
        routing = change.with_old_lanes(self.routing, subnet.ports[subnet.host_rows])
        return RepairResult(routing, True, subnet=subnet)

    def _repair_on_lanes(
        self, change: FabricChange, effort: float, lanes: int | None, deadline: float
    ) -> RepairResult:
        """Take the shortest ways round, and give their pairs other lanes if they need them.

        If that takes more than `lanes`, a search moves further routes to make them fit.
        """
        fabric = change.after
        remains = delivering(fabric, change.renumbered_ports(self.routing.path_ports))
        ports = self._mend_loss(change)
        if ports is None:
            ports, _ = repair_routes(fabric, remains)
        mended = change.with_old_lanes(self.routing, ports)
        fits_lanes, old_rule = not mended.cycle, mended.lane_rule
        if not fits_lanes:
            is_moved = ~arrivals(fabric, remains[0])[:, fabric.host_switch]
            rule = relayered(fabric, ports[0], old_rule, is_moved)
            # A pair's paths share its lane, which suits only the first. So the others repeat that.
            mended = TableRouting(fabric, on_paths(ports[0], len(ports)), rule)
        lanes = (lanes or self._usual_lanes) if effort else MAX_LANES
        if mended.lane_rule.lane_count > lanes:
            in_use = TablesInUse(remains, old_rule.pair_levels(), self.routing.stretch() == 1)
            found = search_routes(
                fabric,
                LANES,
                lanes=lanes,
                close_to=in_use,
                start=mended,
                effort=effort,
                deadline=deadline,
            )
            if found.lane_rule.lane_count <= lanes and not found.cycle:
                return RepairResult(_on_added_links(found, change), fits_lanes, mended)
        return RepairResult(_on_added_links(mended, change), fits_lanes)


def _on_added_links(routing: TableRouting, change: FabricChange) -> TableRouting:
    """Move some routes onto the links that are new, if each pair keeps one lane throughout."""
    if not (len(change.added_channels) and routing.paths == 1 and routing.keeps_pairs_on_one_lane):
        return routing
    layering = Layering(routing.ports, routing.lane_rule.pair_levels())
    return use_added_links(change.after, layering, change.added_channels).on(change.after)
