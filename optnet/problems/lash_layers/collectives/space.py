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
    """All its tables are [path, host, switch]."""

    fabric: Fabric
    start: OneLane

    def fitted(self, ports: Array) -> Array:
        """The table with as few changes as make it complete and safe."""
        kept = keep_to_turns(self.fabric, ports, self.start.permitted)
        stuck = (kept[..., self.fabric.edge_switches] == NO_ROUTE).any(axis=-1)
        kept[stuck] = on_paths(self.start.ports, len(ports))[stuck]
        return self.tidied(kept, ports)

    def tidied(self, ports: Array, usual: Array) -> Array:
        """The entries that no route between hosts passes are the usual ones, if those arrive."""
        is_used = senders_by_entry(self.fabric, ports) > 0
        return repair_routes(self.fabric, np.where(is_used, ports, usual))[0]

    def around(self, in_use: Array) -> "SafeTables":
        """A space that starts from the tables in use, and permits their turns if it can."""
        fabric, permitted = self.fabric, self.start.permitted
        arriving = np.where(senders_by_entry(fabric, in_use) > 0, in_use, NO_ROUTE)
        taken = TableRouting(fabric, arriving).dependencies.turns
        wishes = np.flatnonzero(taken & permitted), np.flatnonzero(taken), np.flatnonzero(permitted)
        joined = joined_turns(fabric, climbing_order(fabric, permitted), *wishes)
        if (keep_to_turns(fabric, in_use, joined)[..., fabric.edge_switches] != NO_ROUTE).all():
            permitted = joined
        ports = SafeTables(fabric, OneLane(self.start.ports, permitted)).fitted(in_use)
        return SafeTables(fabric, OneLane(ports, permitted))
