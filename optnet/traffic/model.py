"""The forms of traffic: the patterns and traces that the simulator reads, and matrices."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array, record
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric

MAX_MESSAGES = 20_000_000
MAX_RANKS = 65_535
MAX_TRAFFIC_BYTES = 2**30
LAST_CYCLE = 2_000_000_000  # The simulator counts cycles in 32 bits.
NO_PROCESSOR = -1
EAGER_BYTES = 8192
# A job's `bus_bytes`, divided by the time that its collective takes, are its bus bandwidth.
JOB = record(bus_bytes="f8", is_training="u1")


class Units(NamedTuple):
    """How an application's bytes and nanoseconds become flits and cycles, and which sends wait."""

    flit_bytes: int = 64
    cycle_ns: float = 1.0
    compute_scale: float = 1.0  # multiplies all computing
    eager_bytes: int | None = None  # a larger message waits for its receiver
    rendezvous: bool = True  # If false, no message waits for its receiver.
    tflops: float | None = None  # of a rank, for operations that have no time

    def milliseconds(self, cycles: float) -> float:
        """Convert cycles to milliseconds."""
        return cycles * self.cycle_ns / 1e6

    def most_eager_bytes(self, usual: int = EAGER_BYTES) -> int:
        """Return the size of the largest message that need not wait for its receiver.

        `usual` holds unless the user has set a size.
        """
        return usual if self.eager_bytes is None else self.eager_bytes

    def most_eager_flits(self) -> float:
        """Return the flits of the largest message that need not wait; infinite without
        rendezvous."""
        return self.most_eager_bytes() / self.flit_bytes if self.rendezvous else np.inf


USUAL_UNITS = Units()
ALL_EAGER = Units(rendezvous=False)  # for traffic that is only counted


class Pattern(NamedTuple):
    """Traffic that goes on for ever at a chosen load.

    Each host draws its destinations from a row, which many hosts may share.
    """

    rate: Array  # [host], relative to the offered load
    row: Array  # [host]
    first: Array  # row r holds the entries first[r]:first[r + 1]
    targets: Array  # [entry] -> host
    cumulative: Array  # [entry] -> the row's probability up to here; empty if all are equal
    skips_self: bool  # a host that draws itself draws again

    def flows(self, source: int) -> tuple[Array, Array]:
        """Return the destinations of one host, and its rate to each."""
        entries = slice(*self.first[self.row[source] : self.row[source] + 2])
        targets = self.targets[entries]
        weighted = len(self.cumulative) > 0
        shares = np.diff(self.cumulative[entries], prepend=0) if weighted else np.ones(len(targets))
        if self.skips_self:
            shares[targets == source] = 0
        return targets, shares * self.rate[source] / shares.sum()


class Trace(NamedTuple):
    """Traffic as a fixed list of messages, each of which may wait for others to be delivered.

    An entry of no flits is a step of a rank. It counts as delivered when its processor is free, and
    then keeps that busy for its `work`.
    """

    source: Array
    destination: Array
    flits: Array
    earliest: Array  # the first cycle at which it may start
    delay: Array  # cycles of computing, after the last message that it waits for
    first_successor: Array  # message m holds up successors[first_successor[m]:...[m + 1]]
    successors: Array
    work: Array  # in cycles; this and the next are empty in a trace without steps
    processor: Array  # or NO_PROCESSOR
    job: Array = np.empty(0, np.uint16)  # of each entry; empty if there is only one
    jobs: Array = np.zeros(1, JOB)
    by_adapter: bool = False  # whether even messages within a node go by the switches
    # The messages of a connection leave in order. If this is empty, each pair of hosts has one.
    connection: Array = np.empty(0, np.int32)
    # Which messages are too large to be sent eagerly. If this is empty, their flits tell.
    is_large: Array = np.empty(0, bool)
    is_striped: bool = True  # whether a rendezvous is split over several paths
    pieces: Array = np.empty(0, np.uint8)  # of each striped message; the simulation sets it
    handshake: Array = np.empty(0, np.int32)  # the cycles of each; the simulation sets it too


class Matrix(NamedTuple):
    """How much each source sends to each destination, in the user's own units.

    A pair may be listed several times.
    """

    source: Array
    destination: Array
    weight: Array
    messages: Array | None = None  # of each pair, where the weights are bytes that can be replayed


Traffic = Pattern | Trace


def matrix_of_pattern(pattern: Pattern) -> Matrix:
    """Return a pattern's flows as a matrix, whose weights are shares of the offered load."""
    sources = np.flatnonzero(pattern.rate)
    if np.diff(pattern.first)[pattern.row[sources]].sum() > MAX_MESSAGES:
        raise InputError(f"more than the limit of {MAX_MESSAGES:,} pairs talk. Use fewer hosts.")
    targets, rates = zip(*map(pattern.flows, sources.tolist()), strict=True)
    return Matrix(
        sources.repeat(list(map(len, targets))), np.concatenate(targets), np.concatenate(rates)
    )


def summed_by_pair(matrix: Matrix) -> Matrix:
    """Return the matrix with each pair listed once, in order, but for those that send nothing."""
    pairs = matrix.source.astype(np.int64) << 32 | matrix.destination
    pairs, which = np.unique(pairs, return_inverse=True)
    weight = np.bincount(which, matrix.weight)
    return Matrix((pairs >> 32)[weight > 0], (pairs & 2**32 - 1)[weight > 0], weight[weight > 0])


def pattern_of_rows(rate: Array, row: Array, rows: Array, weights: Array | None = None) -> Pattern:
    """Build a pattern from each host's rate and row, and equally long `rows` of destinations.

    `weights` says how often each entry of the rows is drawn. By default all are equally likely.
    """
    shares = np.empty(0) if weights is None else weights.cumsum(1) / weights.sum(1, keepdims=True)
    first = np.arange(len(rows) + 1) * rows.shape[1]
    targets = rows.astype(np.int32).ravel()
    return Pattern(rate.astype(float), row.astype(np.int32), first, targets, shares.ravel(), False)


def pattern_of_flows(fabric: Fabric, source: Array, destination: Array, weight: Array) -> Pattern:
    """Build a pattern from weighted flows, scaled so that the mean computing host has rate 1."""
    order = np.flatnonzero(weight)[np.argsort(source[weight > 0], kind="stable")]
    source, destination, weight = source[order], destination[order], weight[order]
    hosts = np.arange(fabric.host_count + 1)
    first = np.searchsorted(source, hosts)
    totals = np.bincount(source, weight, fabric.host_count)
    running = np.cumsum(weight / totals[source])
    cumulative = running - np.concatenate([[0], running])[first[source]]
    rate = totals * fabric.computes.sum() / totals.sum()
    row = hosts[:-1].astype(np.int32)
    return Pattern(rate, row, first, destination.astype(np.int32), cumulative, False)


def trace_of(
    source: Array,
    destination: Array,
    flits: Array | int,
    waits: Array,
    earliest: Array | int = 0,
    delay: Array | int = 0,
) -> Trace:
    """Build a trace from its messages, and refuse sizes or times that are too large.

    Each row of `waits` holds a message, and a message that it waits for.
    """
    if max(np.max(flits), np.max(earliest), np.max(delay)) > LAST_CYCLE:
        raise InputError(f"a size or time is past the limit of {LAST_CYCLE:,}. Scale it down.")
    columns = [
        np.broadcast_to(column, source.shape).astype(np.int32)
        for column in (source, destination, flits, earliest, delay)
    ]
    no_steps = [np.empty(0, np.int32)] * 2
    fields: list[Any] = [*columns, *successor_lists(waits, len(source)), *no_steps]
    return Trace(*fields)


def connections_by(sender: Array, key: Array | int) -> Array:
    """Number the connections of some messages. Those with the same sender and key share one."""
    pairs = sender.astype(np.int64) << 31 | key
    return np.unique(pairs, return_inverse=True)[1].astype(np.int32)


def with_connections(trace: Trace) -> Trace:
    """Return the trace with a connection for each pair of hosts, unless it has its own."""
    if len(trace.connection):
        return trace
    return trace._replace(connection=connections_by(trace.source, trace.destination))


def successor_lists(waits: Array, count: int) -> tuple[Array, Array]:
    """Turn rows of (waiter, awaited) into a list of waiters for each of `count` entries.

    Return `first` and `successors`: entry m holds up successors[first[m]:first[m + 1]].
    """
    later, earlier = waits.reshape(-1, 2).astype(np.int32, copy=False).T
    first = np.append(0, np.bincount(earlier, minlength=count).cumsum())
    return first, later[np.argsort(earlier, kind="stable")]


def circular_waits(waits: Array, count: int) -> Array:
    """Return the rows of (waiter, awaited) that lie on a cycle among the `count` entries."""
    graph = csr_array((np.ones(len(waits)), tuple(waits.T)), shape=(count, count))
    _, part = csgraph.connected_components(graph, connection="strong")
    return waits[part[waits[:, 0]] == part[waits[:, 1]]]


def jittered(trace: Trace, most: int, rng: np.random.Generator) -> Trace:
    """Return the trace with each message delayed by a random 0 to `most` cycles.

    Those that a rank posts at the start on one of its connections are delayed alike, so that they
    keep their order.
    """
    late = rng.integers(most + 1, size=len(trace.delay))
    if len(trace.connection):
        waits = np.bincount(trace.successors, minlength=len(late)) > 0
        late = np.where(waits, late, late[trace.connection])
    late[trace.flits <= 0] = 0
    earliest, delay = (
        np.minimum(cycles + late, LAST_CYCLE).astype(np.int32)
        for cycles in (trace.earliest, trace.delay)
    )
    return trace._replace(earliest=earliest, delay=delay)


def check_message_count(count: int) -> None:
    """Raise an InputError if a trace would have more messages than the limit."""
    if count > MAX_MESSAGES:
        raise InputError(f"more than the limit of {MAX_MESSAGES:,} messages. Use a shorter trace.")
