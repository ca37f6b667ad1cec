"""The sends, receives and computations of ranks, which trace files are read into."""

from collections.abc import Callable
from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, record
from optnet.helpers.errors import InputError
from optnet.traffic.model import MAX_MESSAGES

SEND, RECEIVE, COMPUTE = range(3)
AT_ONCE, ON_DELIVERY, ON_RECEIPT = range(3)  # when a send ends
ANY = -1  # as the peer or the tag of a receive
MAX_OPERATIONS = 2 * MAX_MESSAGES

OPERATION = record(
    size="i8",  # bytes, or nanoseconds of computing
    tag="i8",
    rank="i4",
    peer="i4",
    processor="i4",  # of its rank, or NO_PROCESSOR
    kind="u1",
    ends="u1",
)


class Operations(NamedTuple):
    """The sends, receives and computations of all ranks of a trace, with their dependencies."""

    ranks: int
    table: Array  # of OPERATION records
    # Rows of an operation, and an event that it waits for. Operation n starts with the event 2n,
    # and ends with 2n + 1.
    waits: Array
    describe: Callable[[int], str]  # an operation's place and rank, for messages
    lacks_a_rate: str = ""  # the first that has a number of operations, but no time


def check_operation_count(count: int) -> None:
    """Raise an InputError if a trace has more operations than the limit."""
    if count > MAX_OPERATIONS:
        raise InputError(
            f"more than the limit of {MAX_OPERATIONS:,} operations. Use a shorter trace."
        )
