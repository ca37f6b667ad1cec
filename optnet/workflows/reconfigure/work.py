"""The work of computing a routing, in steps: a link looked at, or a table entry read or written.

The counts follow the loops of the engines, and are the same on every machine.
"""

from collections.abc import Callable

from optnet.routing.by_table import TableRouting


def _provisional(design: TableRouting) -> int:
    fabric = design.fabric
    orienting_and_visiting = 3 * len(fabric.channels.source)
    return orienting_and_visiting + fabric.switch_count**2 + design.ports.size


def _updown(design: TableRouting) -> int:
    """Two passes over the links for each switch with hosts, and one for each host."""
    fabric = design.fabric
    passes = 1 + 2 * len(fabric.edge_switches) + fabric.host_count
    return passes * len(fabric.channels.source) + design.ports.size


def _lash(design: TableRouting) -> int:
    """Distances, ports, and a walk of each route in each layer that it tries. The searches for
    cycles are left out, so LASH is charged too little."""
    fabric, homes = design.fabric, design.fabric.edge_switches
    tries = design.lane_rule.levels.astype(int) + 1
    walks = int((fabric.distances[homes][:, homes] * tries).sum())
    passes = fabric.switch_count + len(homes)
    return passes * len(fabric.channels.source) + design.ports.size + walks


WORK: dict[str, Callable[[TableRouting], int]] = {
    "provisional": _provisional,
    "updown": _updown,
    "lash": _lash,
}
