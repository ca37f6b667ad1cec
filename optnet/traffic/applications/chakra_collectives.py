"""The collectives of a Chakra trace, spelt out as the sends and receives that NCCL makes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.traffic import collectives
from optnet.traffic.all_to_all import NCCL_ALL_TO_ALL, PAIRWISE
from optnet.traffic.applications.operations import AT_ONCE, COMPUTE, OPERATION, RECEIVE, SEND
from optnet.traffic.collectives import Collective, Group
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import NO_PROCESSOR
from optnet.traffic.phases import once_each, waits_in

# These are the steps that each of Chakra's collectives is taken to have.
COLLECTIVES = {
    "all-to-all": PAIRWISE,
    "all-reduce": collectives.RING_ALL_REDUCE,
    "all-gather": collectives.RING_PASS,
    "reduce-scatter": collectives.RING_PASS,
    "broadcast": collectives.BROADCAST,
    "reduce": collectives.REDUCE,
    "scatter": collectives.SCATTER,
    "gather": collectives.GATHER,
    "barrier": collectives.BARRIER,
}
# Chakra gives these the size of the whole vector, of which a message holds one rank's share.
_SIZED_AS_A_WHOLE = ("all-reduce", "reduce-scatter", "all-to-all", "scatter")


class Call(NamedTuple):
    """One rank's part in a collective."""

    operation: int  # that of its node, which its messages wait for
    name: str
    size: int


class _Messages(NamedTuple):
    """The messages of a collective, between the members of its group."""

    senders: Array
    receivers: Array
    relays: Array  # the member whose adapter sends each
    parts: Array  # into which the size of the call is cut for each
    waits: Array  # rows of a message, and one that it waits for


def _collective(name: str, communicator: Communicator | None) -> Collective:
    """Return the collective of that name, as a group on those nodes runs it."""
    if communicator is None or not communicator.shares_nodes:
        return COLLECTIVES[name]
    collective = NCCL_ALL_TO_ALL if name == "all-to-all" else COLLECTIVES[name]
    # Whatever has no rings is made of sends, and those keep to their receivers' rails.
    if collective.on_nodes is None:
        collective = collective._replace(is_relayed=True)
    return collective.among(communicator)


def message_count(calls: tuple[Call, ...], communicator: Communicator | None) -> int:
    """Estimate the messages of the collective that these calls make up."""
    return _collective(calls[0].name, communicator).messages(len(calls))


@lru_cache(maxsize=16)
def _messages_of(name: str, ranks: int, communicator: Communicator | None) -> _Messages:
    """Return the messages of a collective on so many ranks, and on those nodes."""
    collective = _collective(name, communicator)
    phases = once_each([Group(np.arange(ranks), collective)])
    senders, receivers = phases.source, phases.destination
    parts = np.full(len(senders), ranks if name in _SIZED_AS_A_WHOLE else 1)
    if communicator and not collective.is_relayed:
        parts[communicator.node[senders] != communicator.node[receivers]] *= communicator.channels
    relays = collective.relays(senders, receivers)
    return _Messages(senders, receivers, relays, parts, waits_in(phases, collective.waits))


def spelt_out(
    calls: tuple[Call, ...], communicator: Communicator | None, nodes: Array, first: int, tag: int
) -> tuple[Array, Array, Array, Array]:
    """Spell one collective out as operations, which are numbered from `first`.

    Return their table, with the sends, the receives and then an end for each rank; the node that
    each belongs to; the rows of what they wait for; and the rank whose adapter each uses.
    """
    members = np.arange(len(calls))
    senders, receivers, relays, parts, in_steps = _messages_of(
        calls[0].name, len(calls), communicator
    )
    starts, sizes = np.array([(call.operation, call.size) for call in calls]).T
    member = np.concatenate([senders, receivers, members])
    count = len(senders)
    ranks = nodes["rank"][starts]
    table = np.zeros(len(member), OPERATION)
    table["kind"] = np.repeat([SEND, RECEIVE, COMPUTE], [count, count, len(calls)])
    table["rank"] = ranks[member]
    table["peer"][: 2 * count] = ranks[np.append(receivers, senders)]
    table["tag"] = tag
    table["processor"] = NO_PROCESSOR
    table["ends"] = AT_ONCE
    table["size"][:count] = -(-sizes[senders] // parts)
    numbers = first + np.arange(len(member))
    waits = [
        np.column_stack([numbers, starts[member]]),
        in_steps + np.array([first, first + count]),
        np.column_stack([first + 2 * count + member[: 2 * count], numbers[: 2 * count]]),
    ]
    adapters = ranks[np.append(relays, member[count:])]
    return table, starts[member], np.concatenate(waits) * [1, 2] + [0, 1], adapters
