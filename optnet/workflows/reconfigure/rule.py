"""The compiled router for the time in which switches hold both old and new tables."""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.routing import table_forwarding as by_table
from optnet.routing.local_rerouting.dead_links import was_on_the_wire
from optnet.routing.table_forwarding import SimulatedTables
from optnet.simulator.engine import run_cycles
from optnet.simulator.state import DROPPED, NEVER, Hop, SimulationState

NEW = 8  # the bit in a packet's marks that says that it follows the new tables


class TwoTables(NamedTuple):
    """Old and new tables. A packet follows the new ones if it has the mark NEW."""

    old: SimulatedTables
    new: SimulatedTables
    hosts_are_new: bool
    switches_over: bool  # whether an old packet turns new when it meets a dead port
    failed_at: Array  # [port] -> a cycle, or NEVER
    takes_new: Array  # [output x lanes + lane] -> whether new packets may take it yet


@inlined
def entry_lane(rule: TwoTables, state: SimulationState, packet: int) -> int:
    """The lane on which a packet leaves its host. It gets the mark NEW if the hosts have changed
    over.
    """
    if not rule.hosts_are_new:
        return by_table.entry_lane(rule.old, state, packet)
    state.network.packets[packet].marks = NEW
    return by_table.entry_lane(rule.new, state, packet)


@inlined
def next_hop(rule: TwoTables, state: SimulationState, port: int, lane: int) -> Hop:
    """Choose the next hop of the first packet in an input lane, by the tables that it is marked
    for.

    It is dropped if it was on a link that failed, or is routed into one. A new packet waits until
    its output takes new ones.
    """
    network, timing = state.network, state.timing
    packet = network.packets[network.buffers[port * timing.lanes + lane].head]
    marks = wide(packet.marks)
    if was_on_the_wire(rule.failed_at, state, port, packet):
        return Hop(wide(port), 0, DROPPED, 0, True)
    if not marks & NEW:
        hop = by_table.next_hop(rule.old, state, port, lane)
        if rule.failed_at[hop.port] == NEVER:
            return hop
        if not rule.switches_over:
            return Hop(hop.port, 0, DROPPED, 0, True)
    hop = by_table.next_hop(rule.new, state, port, lane)
    if rule.failed_at[hop.port] != NEVER:
        return Hop(hop.port, 0, DROPPED, 0, True)
    room = 1 if rule.takes_new[hop.port * timing.lanes + hop.lane] else NEVER
    return Hop(hop.port, hop.lane, NEW, room, room == 1)


@kernel
def advance(state: SimulationState, rule: TwoTables, until: int) -> None:
    """Simulate up to the cycle `until` with this router."""
    run_cycles(state, rule, entry_lane, next_hop, until)
