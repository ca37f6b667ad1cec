"""Sort the flows of the annealer's terms by the route that carries them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, wide
from optnet.network.fabric import Fabric
from optnet.traffic.phases import Phases

MOST_PHASES_LISTED = 2**16  # so that a flow's phase takes two bytes


class FlowIndex(NamedTuple):
    """The phase of every flow, by its destination and the switch that it starts from.

    Each such route has its striped flows first, and then those that take the base LID alone.
    """

    first: Array  # [2 * (host * senders + sender) + is on the base LID alone] -> place in `phases`
    phases: Array


def index_flows(fabric: Fabric, terms: Sequence[Phases]) -> FlowIndex:
    """List the flows of all terms. Their phases are numbered on from one term to the next."""
    sender_of_host = np.searchsorted(fabric.edge_switches, fabric.host_switch)
    senders = len(fabric.edge_switches)
    first = np.zeros(2 * fabric.host_count * senders + 1, np.int32)
    for phases in terms:
        _count_flows(phases, sender_of_host, senders, first[1:])
    first = first.cumsum(dtype=np.int32)
    listed = np.empty(first[-1], np.uint16)
    next_free = first.copy()
    offset = 0
    for phases in terms:
        _list_flows(phases, sender_of_host, senders, offset, next_free, listed)
        offset += phases.length
    return FlowIndex(first, listed)


@kernel
def _count_flows(phases: Phases, sender_of_host: Array, senders: int, counts: Array) -> None:
    """Add each flow to the count of its route."""
    for flow in range(len(phases.source)):
        route = wide(phases.destination[flow]) * senders + sender_of_host[phases.source[flow]]
        counts[2 * route + (0 if phases.is_striped else 1)] += phases.senders[flow]


@kernel
def _list_flows(
    phases: Phases,
    sender_of_host: Array,
    senders: int,
    offset: int,
    next_free: Array,
    listed: Array,
) -> None:
    """Write each flow's phase, plus `offset`, into the next free place of its route."""
    for phase in range(len(phases.first) - 1):
        for flow in range(phases.first[phase], phases.first[phase + 1]):
            route = wide(phases.destination[flow]) * senders + sender_of_host[phases.source[flow]]
            place = 2 * route + (0 if phases.is_striped else 1)
            for _ in range(phases.senders[flow]):
                listed[next_free[place]] = offset + phase
                next_free[place] += 1
