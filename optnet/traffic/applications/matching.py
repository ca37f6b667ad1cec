"""Pair sends with receives as MPI does, by running the ranks on a network of one fixed latency.

The order of a file says nothing, and a wildcard takes whichever message comes first, so only a
run can tell.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.traffic.applications.operations import (
    ANY,
    AT_ONCE,
    COMPUTE,
    ON_DELIVERY,
    ON_RECEIPT,
    RECEIVE,
    SEND,
    Operations,
)
from optnet.traffic.model import MAX_RANKS, successor_lists

LATENCY = 1000  # in nanoseconds
FIRST_COLLECTIVE_TAG = 1_000_000  # Converted collectives use these, so no wildcard takes them.
TAGS_PER_COMMUNICATOR = 2**24
NONE = -1
_FORMS = 4  # A receive names the source or not, and the tag or not.
_START, _END, _ARRIVAL = range(3)


class Matching(NamedTuple):
    """Which receive takes which send, and the order in which operations start and end."""

    partner: Array  # [operation] -> its send or receive, or NONE
    turn: Array  # [event] -> its place in the run, or NONE if it never came


class _WaitingQueues(NamedTuple):
    """The sends and receives that wait for a partner, in a queue for each envelope.

    An envelope is the receiver, source and tag that a receive names. A queue's entries are
    operation x _FORMS + form.
    """

    envelopes: Array  # [operation, form] -> a queue, or NONE; a receive has only the first form
    ends: Array  # [SEND or RECEIVE, queue] -> its first and its last entry
    behind: Array  # [entry] -> the next


def match(operations: Operations) -> Matching:
    """Pair each send with its receive by running the ranks, and record the order of events."""
    table, waits = operations.table, operations.waits
    envelopes = _envelopes(table)
    ends = np.full((2, envelopes.max() + 1, 2), NONE, np.int32)
    queues = _WaitingQueues(envelopes, ends, np.full(envelopes.size, NONE, np.int32))
    # Of those that become ready together, sends go first and computations last.
    by_kind = waits[np.argsort(table["kind"][waits[:, 0]], kind="stable")]
    blockers = np.bincount(waits[:, 0], minlength=len(table))
    ready = np.flatnonzero(blockers == 0)
    ready = ready[np.argsort(table["kind"][ready], kind="stable")]
    found = Matching(np.full(len(table), NONE, np.int32), np.full(2 * len(table), NONE, np.int32))
    _run_ranks(table, *successor_lists(by_kind, 2 * len(table)), blockers, ready, queues, found)
    return found


def _envelopes(table: Array) -> Array:
    """Return, by [operation, form], the number of the queue that it can wait in, or NONE.

    A receive has one queue. A send has one for each way in which a receive may name it: with or
    without its source, and with or without its tag.
    """
    tags, tag = np.unique(np.append(table["tag"], ANY), return_inverse=True)
    sends, receives = (np.flatnonzero(table["kind"] == kind) for kind in (SEND, RECEIVE))
    rank, peer = (table[field].astype(np.int64) for field in ("rank", "peer"))

    def packed(receiver: Array, sender: Array | int, tag: Array) -> Array:
        """Pack the three parts of each envelope into one number."""
        return (receiver * (MAX_RANKS + 1) + sender - ANY) * len(tags) + tag

    envelopes = np.full((len(table), _FORMS), NONE, np.int32)
    named, envelopes[receives, 0] = np.unique(
        packed(rank[receives], peer[receives], tag[receives]), return_inverse=True
    )
    if not len(named):
        return envelopes
    forms: list[tuple[Array | int, Array]] = [(rank[sends], tag[sends])]
    if (peer[receives] == ANY).any() or (table["tag"][receives] == ANY).any():
        is_plain = table["tag"][sends] % TAGS_PER_COMMUNICATOR < FIRST_COLLECTIVE_TAG
        any_tag = np.where(is_plain, tag[-1], tag[sends])
        forms += [(ANY, tag[sends]), (rank[sends], any_tag), (ANY, any_tag)]
    for form, (sender, its_tag) in enumerate(forms):
        wanted = packed(peer[sends], sender, its_tag)
        place = np.searchsorted(named, wanted).clip(max=len(named) - 1)
        envelopes[sends, form] = np.where(named[place] == wanted, place, NONE)
    return envelopes


@kernel
def _run_ranks(
    table: Array,
    first: Array,
    successors: Array,
    blockers: Array,
    ready: Array,
    queues: _WaitingQueues,
    found: Matching,
) -> None:
    """Run all operations in the order of time, and write their partners and turns into `found`.

    The operations in `ready` start at once. Any other starts when its count of `blockers` reaches
    0. Event e holds up successors[first[e]:first[e + 1]].
    """
    agenda = [(0, number, wide(one) * 3 + _START) for number, one in enumerate(ready)]
    entered = len(agenda)
    turn = 0
    while len(agenda):
        now, _, code = heappop(agenda)
        number, what = divmod(code, 3)
        operation = table[number]
        seeks_partner = what == _ARRIVAL or (what == _START and operation.kind == RECEIVE)
        other = _pair_or_queue(queues, found, number, operation.kind) if seeks_partner else NONE
        entered += 3
        if what == _START and operation.kind == COMPUTE:
            heappush(agenda, (now + operation.size, entered, number * 3 + _END))
        elif what == _START and operation.kind == SEND:
            heappush(agenda, (now + LATENCY, entered, number * 3 + _ARRIVAL))
        elif other != NONE:
            send, receive = (number, other) if what == _ARRIVAL else (other, number)
            heappush(agenda, (now, entered, receive * 3 + _END))
            if table[send].ends == ON_RECEIPT:
                heappush(agenda, (now, entered + 1, send * 3 + _END))
        ends_now = AT_ONCE if what == _START else ON_DELIVERY
        if operation.kind == SEND and what != _END and operation.ends == ends_now:
            heappush(agenda, (now, entered + 2, number * 3 + _END))
        if what != _ARRIVAL:
            event = 2 * number + what
            found.turn[event] = turn
            turn += 1
            for later in successors[first[event] : first[event + 1]]:
                blockers[later] -= 1
                if blockers[later] == 0:
                    entered += 3
                    heappush(agenda, (now, entered, wide(later) * 3 + _START))


@inlined
def _pair_or_queue(queues: _WaitingQueues, found: Matching, number: int, kind: int) -> int:
    """Pair a send or receive with the fitting partner that has waited longest, and return that.

    If none waits, put the operation itself into its queues, and return NONE.
    """
    partner = NONE
    others = queues.ends[SEND if kind == RECEIVE else RECEIVE]
    for queue in queues.envelopes[number]:
        if queue == NONE:
            continue
        while others[queue, 0] != NONE and found.partner[others[queue, 0] // _FORMS] != NONE:
            others[queue, 0] = queues.behind[others[queue, 0]]
        oldest = wide(others[queue, 0]) // _FORMS
        if oldest != NONE and (partner == NONE or found.turn[2 * oldest] < found.turn[2 * partner]):
            partner = oldest
    if partner != NONE:
        found.partner[number], found.partner[partner] = partner, number
        return partner
    for form in range(_FORMS):
        own = queues.envelopes[number, form]
        entry = number * _FORMS + form
        if own != NONE:
            ends = queues.ends[kind, own]
            if ends[0] == NONE:
                ends[0] = entry
            else:
                queues.behind[ends[1]] = entry
            ends[1] = entry
    return NONE
