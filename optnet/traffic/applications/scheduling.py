"""Turn ranks' operations into one schedule, or say which of them can never end."""

from typing import NoReturn

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.traffic.applications.matching import NONE, Matching, match
from optnet.traffic.applications.operations import (
    ANY,
    AT_ONCE,
    COMPUTE,
    ON_RECEIPT,
    RECEIVE,
    SEND,
    Operations,
)
from optnet.traffic.model import NO_PROCESSOR, circular_waits, successor_lists
from optnet.traffic.relaying import relayed
from optnet.traffic.schedule import NO_MESSAGE, Schedule


def large_sends(operations: Operations, most_eager_bytes: int) -> Array:
    """Return a mask of the operations that are sends of more than that many bytes."""
    table = operations.table
    return (table["kind"] == SEND) & (table["size"] > most_eager_bytes)


def schedule_of(operations: Operations, is_large: Array, relays: Array | None = None) -> Schedule:
    """Build the schedule of these operations, or raise an InputError if some can never end.

    It has an entry for the start of each operation and one for its end, and a send's end is its
    message. A message in the mask `is_large` waits until its receive has started. `relays` has
    the rank whose adapter each operation uses, if that is not always its own.
    """
    table = operations.table
    matching = match(operations)
    is_send, is_receive = table["kind"] == SEND, table["kind"] == RECEIVE
    if (matching.turn == NONE).any():
        _refuse_stuck_trace(operations, matching)
    # The simulator takes entries of one cycle by their numbers, so those follow the run.
    turn = 2 * matching.turn.reshape(-1, 2)
    turn[is_send, 1] = turn[is_send, 0] + 1
    is_taken = np.bincount(turn.ravel()) > 0
    entry = (is_taken.cumsum(dtype=np.int32) - 1)[turn]
    start, end = entry.T

    def column(of_starts: Array | int, of_ends: Array | int, kind: type = np.int32) -> Array:
        """Return a column of the schedule, from the values for the starts and for the ends."""
        values: Array = np.empty(entry.size, kind)
        values[start], values[end] = of_starts, of_ends
        return values

    rank = table["rank"]
    is_computation = table["kind"] == COMPUTE
    _, processor = np.unique(
        rank.astype(np.int64) << 32 | table["processor"].clip(0), return_inverse=True
    )
    processor[table["processor"] == NO_PROCESSOR] = NO_PROCESSOR
    first_successor, successors = successor_lists(
        _entry_waits(operations, matching.partner, entry, is_large), entry.size
    )
    schedule = Schedule(
        source=column(rank, rank),
        destination=column(rank, np.where(is_send, table["peer"], rank)),
        size=column(NO_MESSAGE, np.where(is_send, table["size"], NO_MESSAGE), np.int64),
        work=column(np.where(is_computation, table["size"], 0), 0, np.int64),
        works_until=column(end, end),
        processor=column(processor, np.where(is_receive, processor, NO_PROCESSOR)),
        first_successor=first_successor,
        successors=successors,
        lacks_a_rate=operations.lacks_a_rate,
    )
    return schedule if relays is None else relayed(schedule, column(rank, relays))


def unbuffered(operations: Operations, is_large: Array) -> Array:
    """Return the mask of those large sends that can wait for their receives without a deadlock.

    This is for a trace that was recorded, whose program did end. So where sends would wait for each
    other in a circle, as in a ring of NCCL's, the library had buffers for those connections.
    """
    table = operations.table
    connection = table["rank"].astype(np.int64) << 32 | table["peer"].clip(0)
    while True:
        trial = table.copy()
        trial["ends"][is_large] = ON_RECEIPT
        has_started, has_ended = match(operations._replace(table=trial)).turn.reshape(-1, 2).T >= 0
        is_stuck = is_large & has_started & ~has_ended
        if not is_stuck.any():
            return is_large
        is_large = is_large & ~np.isin(connection, connection[is_stuck])


def _entry_waits(operations: Operations, partner: Array, entry: Array, is_large: Array) -> Array:
    """Return the schedule's dependencies, as rows of an entry and one that it waits for.

    `entry` holds the entries of each operation's start and end, and `partner` each one's matching
    send or receive.
    """
    table = operations.table
    start, end = entry.T
    sends = np.flatnonzero(table["kind"] == SEND)
    awaited = entry.copy()
    ends = table["ends"][sends]
    awaited[sends, 1] = np.select(
        [ends == AT_ONCE, ends == ON_RECEIPT], [start[sends], end[partner[sends]]], end[sends]
    )
    received = np.flatnonzero(table["kind"] == RECEIVE)
    later, event = operations.waits.T
    pairs = (
        (end, start),
        (end[received], end[partner[received]]),
        (end[is_large], start[partner[is_large]]),
        (start[later], awaited.ravel()[event]),
    )
    return np.concatenate([np.column_stack(pair) for pair in pairs])


def _refuse_stuck_trace(operations: Operations, matching: Matching) -> NoReturn:
    """Raise the InputError that says why an operation never ends.

    The cause is a circle of dependencies, a send or receive with no partner, or ranks that wait for
    each other.
    """
    table, describe = operations.table, operations.describe
    circular = circular_waits(operations.waits // [1, 2], len(table))
    if len(circular):
        later, earlier = circular[0]
        through = f" through {describe(earlier)}" if earlier != later else ""
        raise InputError(
            f"{describe(later)} waits for itself, in a circle of dependencies{through}. "
            "Remove one of them."
        )
    has_started, has_ended = matching.turn.reshape(-1, 2).T != NONE
    stuck = np.flatnonzero(has_started & ~has_ended)
    stuck = stuck[np.argsort(table["kind"][stuck] != RECEIVE, kind="stable")]
    envelopes = table[["rank", "peer", "tag"]]
    to_come = {
        kind: set(envelopes[~has_started & (table["kind"] == kind)].tolist())
        for kind in (SEND, RECEIVE)
    }
    for number in stuck.tolist():
        rank, peer, tag = envelopes[number].tolist()
        kind = table["kind"][number]
        mirrors = {(peer, source, its) for source in (rank, ANY) for its in (tag, ANY)}
        is_wildcard = ANY in (peer, tag) and bool(to_come[SEND])
        if not is_wildcard and mirrors.isdisjoint(to_come[SEND if kind == RECEIVE else RECEIVE]):
            lacking = "send" if kind == RECEIVE else "receive"
            raise InputError(
                f"{describe(number)} is unmatched: there is no {lacking} for it"
                f"{'' if peer == ANY else f' in rank {peer}'}. Check the ranks and the tags, and "
                "that the trace is whole."
            )
    raise InputError(
        f"{describe(stuck[0])} never ends: its partner waits for it, in a circle of dependencies "
        "among the ranks. Let one of them start earlier, or raise the eager bytes."
    )
