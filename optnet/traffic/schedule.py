"""An application's messages and computing, in bytes and nanoseconds."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import (
    EAGER_BYTES,
    LAST_CYCLE,
    NO_PROCESSOR,
    Matrix,
    Trace,
    Units,
    check_message_count,
    connections_by,
    successor_lists,
)

NO_MESSAGE = -1
MOST_PIECES = 32  # into which a profile's bytes for one pair are cut


class Schedule(NamedTuple):
    """An application's trace in bytes and nanoseconds, before they become flits and cycles.

    Its entries are those of a Trace: messages, and the steps of ranks.
    """

    source: Array
    destination: Array
    size: Array  # in bytes, or NO_MESSAGE
    work: Array  # in nanoseconds
    works_until: Array  # for an entry with work, the entry that stands for the end of it
    processor: Array
    first_successor: Array
    successors: Array
    lacks_a_rate: str = ""  # the place of the first computation that has operations but no time
    connection: Array = np.empty(0, np.int32)  # this and the next are as in a Trace
    is_striped: bool = True
    usual_eager_bytes: int = EAGER_BYTES  # a larger message is a rendezvous, unless the user says

    def matrix(self) -> Matrix:
        """Return the messages as a matrix whose weights are bytes."""
        sent = self.size != NO_MESSAGE
        return Matrix(self.source[sent], self.destination[sent], self.size[sent].astype(float))

    def trace(self, units: Units) -> Trace:
        """Convert the schedule into a trace in flits and cycles.

        Between ranks of one host a message takes no time, and no part of the network.
        """
        is_sent = (self.size != NO_MESSAGE) & (self.source != self.destination)
        flits = np.where(is_sent, np.ceil(self.size / units.flit_bytes).clip(1), 0)
        if self.lacks_a_rate and units.compute_scale:
            raise InputError(
                f"{self.lacks_a_rate} has a number of operations, but no time. Give a rank's rate "
                "as --tflops, or leave computing out with --compute-scale 0."
            )
        if flits.max() > LAST_CYCLE:
            raise InputError(
                f"it has a message of {flits.max():,.0f} flits, which is too much to simulate. "
                "Raise the bytes of a flit and the length of a cycle together."
            )
        # Rounding the running total keeps the sum of many short computations right.
        total = np.rint(np.cumsum(self.work * (units.compute_scale / units.cycle_ns)))
        work = np.diff(total, prepend=0)
        delay = np.zeros(len(total))
        if work.max() > LAST_CYCLE:
            raise InputError(
                f"one step computes for more than the limit of {LAST_CYCLE:,} cycles. Lower the "
                "scale of the computing, or lengthen the cycle."
            )
        delay[self.works_until[work > 0]] = work[work > 0]
        columns = self.source, self.destination, flits, np.zeros_like(delay), delay
        fields: list[Any] = [column.astype(np.int32) for column in columns]
        fields += self.first_successor, self.successors, work.astype(np.int32), self.processor
        return Trace(*fields)._replace(
            connection=self.connection,
            is_large=self.size > units.most_eager_bytes(self.usual_eager_bytes),
            is_striped=self.is_striped,
        )


class Recording(ABC):
    """An application's calls of NCCL, whose messages depend on which ranks share nodes."""

    @abstractmethod
    def schedule(self, world: Communicator | None) -> Schedule:
        """Return the schedule between the ranks, if they lie as the members of `world` do.

        Without that, each counts as a node by itself.
        """


def replay_of(profile: Matrix) -> Schedule:
    """Build a schedule that sends the bytes of a profile, in several messages for each pair.

    A profile has no times. So all messages are ready at once, and a rank sends them in an order
    that spreads each partner's evenly.
    """
    assert profile.messages is not None
    pieces = profile.messages.clip(1, MOST_PIECES)
    check_message_count(int(pieces.sum()))
    pair = np.arange(len(pieces)).repeat(pieces)
    # Each rank begins with the partner just above it, or all would begin with the same one.
    ahead = (profile.destination - profile.source) % (profile.destination.max() + 1)
    pair = pair[np.lexsort((ahead[pair], (occurrence(pair) + 0.5) / pieces[pair]))]
    nothing = np.zeros(len(pair), np.int32)
    return Schedule(
        profile.source[pair],
        profile.destination[pair],
        (profile.weight / pieces)[pair],
        nothing,
        nothing,
        nothing + NO_PROCESSOR,
        *successor_lists(np.empty((0, 2), int), len(pair)),
    )._replace(connection=connections_by(profile.source[pair], 0))
