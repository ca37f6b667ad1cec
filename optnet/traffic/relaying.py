"""Messages that leave their node by another adapter than their sender's."""

from typing import Any, TypeVar

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.traffic.model import Trace, check_message_count, connections_by, successor_lists
from optnet.traffic.schedule import Schedule

Entries = TypeVar("Entries", Trace, Schedule)
_COLUMNS = {
    Trace: ("flits", "earliest", "delay", "work", "processor", "job"),
    Schedule: ("size", "work", "works_until", "processor"),
}


def relayed(entries: Entries, relays: Array) -> Entries:
    """Return the entries with each message sent by its entry in `relays`, and not by its source.

    Where the two differ, a new message takes the data to the relay, inside the node. A relay passes
    each chunk on as it arrives. So the two messages start together, and whatever waited for the
    original one waits for both.
    """
    moved = np.flatnonzero(relays != entries.source)
    if not len(moved):
        return entries
    count = len(relays)
    if isinstance(entries, Trace):  # A schedule has met the limit on its operations.
        check_message_count(count + len(moved))
    hop = np.full(count, -1, np.int32)
    hop[moved] = count + np.arange(len(moved))
    later = entries.successors
    earlier = np.arange(count, dtype=np.int32).repeat(np.diff(entries.first_successor))
    waits = np.concatenate(
        [
            np.column_stack([waiter, awaited])[(waiter >= 0) & (awaited >= 0)]
            for waiter in (later, hop[later])
            for awaited in (earlier, hop[earlier])
        ]
    )
    first_successor, successors = successor_lists(waits, count + len(moved))

    def with_hops(column: Array) -> Array:
        return np.append(column, column[moved]) if len(column) else column

    source = np.append(relays, entries.source[moved]).astype(np.int32)
    # Each pair of ranks keeps a connection of its own, though several now share their adapters.
    connection = entries.connection
    if not len(connection):
        connection = connections_by(entries.source, entries.destination)
    copied: dict[str, Any] = {
        name: with_hops(getattr(entries, name)) for name in _COLUMNS[type(entries)]
    }
    return entries._replace(
        source=source,
        destination=np.append(entries.destination, relays[moved]).astype(np.int32),
        connection=connections_by(source, with_hops(connection)),
        first_successor=first_successor,
        successors=successors,
        **copied,
    )
