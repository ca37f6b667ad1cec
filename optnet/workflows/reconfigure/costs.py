"""How long the subnet manager takes, in simulated cycles.

The work of computing a routing is counted in steps: a link looked at, or a table entry read or
written. The counts follow the loops of the engines, and are the same on every machine.
"""

import math
from collections.abc import Callable

import numpy as np
from pydantic import Field

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.validation import StrictModel
from optnet.opensm.addresses import BLOCK_LIDS
from optnet.routing.by_table import TableRouting


class ManagerCosts(StrictModel):
    """The cycles that it takes to notice a failure, compute new routes and upload them."""

    detection_cycles: int = Field(default=1000, ge=0, le=10**9)
    step_cycles: float = Field(default=1, ge=0, le=10**6)  # a step of a routing engine
    block_cycles: int = Field(default=100, ge=0, le=10**6)  # a management packet, there and back
    switch_over_cycles: int = Field(default=100, ge=0, le=10**9)  # to see a dead port next door

    def computing_cycles(self, engine: str, design: TableRouting) -> int:
        """The cycles that the named engine takes to compute this routing."""
        return math.ceil(self.step_cycles * ENGINE_STEPS[engine](design))

    def upload_cycles_by_switch(self, before: Array, after: Array) -> Array:
        """[switch] -> the cycles that it takes to change its table from `before` to `after`

        Only blocks that differ are sent, one at a time.
        """
        starts = np.arange(0, len(before), BLOCK_LIDS)
        return self.block_cycles * np.logical_or.reduceat(before != after, starts).sum(axis=0)


def _provisional_steps(design: TableRouting) -> int:
    """Count the steps of orienting and visiting the links, and of filling the tables."""
    fabric = design.fabric
    orienting_and_visiting = 3 * len(fabric.channels.source)
    return orienting_and_visiting + fabric.switch_count**2 + design.ports.size


def _updown_steps(design: TableRouting) -> int:
    """Count two passes over the links for each switch with hosts, and one for each host."""
    fabric = design.fabric
    passes = 1 + 2 * len(fabric.edge_switches) + fabric.host_count
    return passes * len(fabric.channels.source) + design.ports.size


def _lash_steps(design: TableRouting) -> int:
    """Count the steps for distances and ports, and a walk of each route in each layer it tries.

    The searches for cycles are left out, so LASH is charged too little.
    """
    fabric, edge_switches = design.fabric, design.fabric.edge_switches
    tries = design.lane_rule.levels.astype(int) + 1
    walks = int((fabric.distances[edge_switches][:, edge_switches] * tries).sum())
    passes = fabric.switch_count + len(edge_switches)
    return passes * len(fabric.channels.source) + design.ports.size + walks


# The steps that each engine takes to compute a routing.
ENGINE_STEPS: dict[str, Callable[[TableRouting], int]] = {
    "provisional": _provisional_steps,
    "updown": _updown_steps,
    "lash": _lash_steps,
}
