"""The tables that keep to one set of permitted turns. Any mix of them is safe on one lane."""

from dataclasses import dataclass

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.deadlock.turns import climbing_order, joined_turns, keep_to_turns
from optnet.routing.engines.ftree import OneLane
from optnet.routing.paths import on_paths
from optnet.routing.tables import NO_ROUTE
from optnet.routing.trees import senders_by_entry


@dataclass(frozen=True, eq=False)
class SafeTables:
    """All tables that keep to the permitted turns of `start`. Tables are [path, host, switch]."""

    fabric: Fabric
    start: OneLane

    def fitted(self, ports: Array) -> Array:
        """Return `ports` with as few changes as make it complete and keep it to the permitted
        turns."""
        kept = keep_to_turns(self.fabric, ports, self.start.permitted)
        stuck = (kept[..., self.fabric.edge_switches] == NO_ROUTE).any(axis=-1)
        kept[stuck] = on_paths(self.start.ports, len(ports))[stuck]
        return self.with_unused_entries(kept, ports)

    def with_unused_entries(self, ports: Array, usual: Array) -> Array:
        """Return `ports`, with the entries that no route between hosts passes taken from
        `usual`. Those that would then not arrive are completed."""
        is_used = senders_by_entry(self.fabric, ports) > 0
        return repair_routes(self.fabric, np.where(is_used, ports, usual))[0]

    def around(self, in_use: Array) -> "SafeTables":
        """Return the safe tables whose start is as near to `in_use` as can be.

        They permit all the turns of `in_use`, if these close no cycle and leave every leaf a route.
        """
        fabric, permitted = self.fabric, self.start.permitted
        arriving = np.where(senders_by_entry(fabric, in_use) > 0, in_use, NO_ROUTE)
        taken = TableRouting(fabric, arriving).dependencies.turns
        wishes = np.flatnonzero(taken & permitted), np.flatnonzero(taken), np.flatnonzero(permitted)
        joined = joined_turns(fabric, climbing_order(fabric, permitted), *wishes)
        if (keep_to_turns(fabric, in_use, joined)[..., fabric.edge_switches] != NO_ROUTE).all():
            permitted = joined
        ports = SafeTables(fabric, OneLane(self.start.ports, permitted)).fitted(in_use)
        return SafeTables(fabric, OneLane(ports, permitted))
