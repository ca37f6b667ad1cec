"""What a switch knows when it routes: its ports and their credits.

Ports are the simulator's numbers throughout.
"""

from typing import Any

from optnet.helpers.compiling.kernels import inlined, random_below, wide
from optnet.simulator.links import link_type_of
from optnet.simulator.state import SimulationState


@inlined
def head_of(state: SimulationState, port: int, lane: int) -> Any:
    """Return the record of the packet at the head of an input buffer, which is the one to be
    routed."""
    network = state.network
    return network.packets[network.buffers[port * state.timing.lanes + lane].head]


@inlined
def sibling_port(state: SimulationState, port: int, number: int) -> int:
    """Return the simulator's index of the port with this number on the same switch as `port`."""
    return wide(port) - wide(state.network.ports[port].number) + wide(number)


@inlined
def credits_of(state: SimulationState, output: int, lane: int) -> int:
    """Return an output lane's credits, less those that the packets in its queues are waiting for.
    It may be below 0."""
    network = state.network
    buffer = output * state.timing.lanes + lane
    waiting = network.output_lanes[buffer].without_credit if len(network.outputs) else 0
    return wide(network.buffers[buffer].credits) - waiting


@inlined
def backlog_of(state: SimulationState, output: int, lane: int) -> int:
    """Return an output lane's backlog: the packets in its queues, and those that it has no credit
    back for."""
    return link_type_of(state.network, output).capacity - credits_of(state, output, lane)


@inlined
def roomiest_lane(state: SimulationState, output: int, first: int, end: int) -> int:
    """Return the output's lane with the most credits, from `first` up to but not including `end`.
    The lowest wins a tie."""
    best = first
    for lane in range(first + 1, end):
        if credits_of(state, output, lane) > credits_of(state, output, best):
            best = lane
    return best


@inlined
def is_idle(state: SimulationState, output: int) -> bool:
    """Tell whether an output can start a packet in this cycle."""
    return state.network.ports[output].output_free <= state.counters[0].now


@inlined
def was_just_granted(state: SimulationState, output: int) -> bool:
    """Tell whether an earlier allocator round of this cycle gave the output away."""
    port = state.network.ports[output]
    return port.output_free - port.packet_cycles == state.counters[0].now


@inlined
def draw_below(state: SimulationState, count: int) -> int:
    """Draw a whole number below `count` from the routing's random stream."""
    return random_below(state.network.random, 0, count)


@inlined
def lane_by_destination(state: SimulationState, packet: int, lanes: int) -> int:
    """Choose one of `lanes` for a new packet by its destination. Hosts split the range of
    destinations evenly over their lanes, as FOGSim's do."""
    destination = wide(state.network.packets[packet].destination)
    return destination * lanes // len(state.sources.hosts)
