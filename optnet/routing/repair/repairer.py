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
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.deadlock.turns import keep_to_turns
from optnet.routing.engines.relayering import relayered
from optnet.routing.layering import Layering
from optnet.routing.paths import on_paths
from optnet.routing.repair.added_links import use_added_links
from optnet.routing.repair.change import FabricChange
from optnet.routing.repair.mending import Mender
from optnet.routing.repair.subnet import (
    CarriedOverRouting,
    completed_on_one_lane,
    filled_from,
    turns_for_mending,
)
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.subnet.switch_routes import ports_to_ends, rule_for_ends
from optnet.routing.tables import NO_ROUTE, delivering, one_lane
from optnet.routing.trees import arrivals, senders_by_entry

PLUGIN_EFFORT = 3.0  # what the plug-in spends on a repair within a sweep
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


def repair(
    routing: TableRouting, fabric: Fabric, effort: float = 0, lanes: int | None = None
) -> TableRouting:
    """Repair a routing for `fabric`, which is its own fabric after some change.

    The same arguments give the same tables on any machine. See `Repairer`, which is quicker for
    many changes to one routing.
    """
    return Repairer(routing).repair(fabric, effort, lanes).routing


class RepairResult(NamedTuple):
    """A repaired routing, and what it took."""

    routing: TableRouting
    fits_lanes: bool  # whether the mended routes were safe on the lanes that they had
    is_searched: bool = False  # whether a search has changed the mended routes
    subnet: SubnetRouting | None = None  # the whole mended subnet, if mending had to make one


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
    ) -> RepairResult:
        """Return a complete routing of `fabric`, which must be connected.

        `effort` is counted in work. `lanes` may be used without a search, and is by default as
        many as the routing has. If they do not suffice the result has more, and it can deadlock
        only if no number does. On one lane, a broken route first tries that of `spare`, a routing
        of `fabric` with gaps. A search that meets the `deadline` is cut short, and does not repeat.
        """
        change = FabricChange(self.routing.fabric, fabric)
        if self.needs_one_lane_only:
            return self._mend_on_one_lane(change, spare)
        return self._mend_on_lanes(change)

    def keeps_mended_tables(self, effort: float, fits_lanes: bool) -> bool:
        """Whether a repair with that effort is sure to end with the tables that `mender` gives."""
        return fits_lanes or self.routing.paths == 1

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
        if len(fabric.edge_switches) == fabric.switch_count:
            return ports
        # Entries that no route between hosts passes cannot deadlock, so they stay if they can.
        if not np.array_equal(self.mender.path_ports, self.routing.path_ports):
            in_use = change.renumbered_ports(self.routing.path_ports)
            ports = delivering(fabric, np.where(senders_by_entry(fabric, ports) > 0, ports, in_use))
        elif not (ports == NO_ROUTE).any():
            return ports
        return repair_routes(fabric, ports)[0]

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

    def _mend_on_lanes(self, change: FabricChange) -> RepairResult:
        """Take the shortest ways round, and give their pairs other lanes if they need them."""
        fabric = change.after
        remains = delivering(fabric, change.renumbered_ports(self.routing.path_ports))
        ports = self._mend_loss(change)
        if ports is None:
            ports, _ = repair_routes(fabric, remains)
        mended = change.with_old_lanes(self.routing, ports)
        fits_lanes = not mended.cycle
        if not fits_lanes:
            is_moved = ~arrivals(fabric, remains[0])[:, fabric.host_switch]
            rule = relayered(fabric, ports[0], mended.lane_rule, is_moved)
            # A pair's paths share its lane, which suits only the first. So the others repeat that.
            mended = TableRouting(fabric, on_paths(ports[0], len(ports)), rule)
        return RepairResult(_on_added_links(mended, change), fits_lanes)


def _on_added_links(routing: TableRouting, change: FabricChange) -> TableRouting:
    """Move some routes onto the links that are new, if each pair keeps one lane throughout."""
    rule = routing.lane_rule
    can_move = rule.is_end_to_end and not rule.hop_lanes.any() and routing.paths == 1
    if not (can_move and len(change.added_channels)):
        return routing
    layering = Layering(routing.ports, rule.pair_levels())
    return use_added_links(change.after, layering, change.added_channels).on(change.after)
