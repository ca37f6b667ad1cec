"""Count deliveries while the simulation runs."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, leading_zeros
from optnet.simulator.state import ESCAPING, NONE, WENT_GLOBAL, WENT_LOCAL, SimulationState

# Latencies below 512 have a bin each; every doubling above that has 256.
_BIN_BITS = 8
HISTOGRAM_BINS = 24 << _BIN_BITS


@inlined
def select_batch(state: SimulationState, now: int) -> None:
    """Choose the batch in which this cycle's deliveries are counted, or NONE outside the
    measurement.

    All packets that leave for their hosts in one cycle arrive together, in one batch.
    """
    timing = state.timing
    measured = now + timing.packet_flits - timing.warmup
    inside = 0 <= measured < timing.cycles
    state.counters[0].batch = (
        measured * len(state.statistics.batches) // timing.cycles if inside else NONE
    )


@inlined
def count_internal_hop(state: SimulationState, packet: int, port: int) -> None:
    """Count a packet's hop over a twin torus's internal link as a transit, unless the packet starts
    or ends in that node."""
    ports = state.network.ports
    record = state.network.packets[packet]
    first_host = state.timing.first_host
    node = ports[port].switch >> 1
    starts_here = node == ports[first_host + record.source].switch >> 1
    ends_here = node == ports[first_host + record.destination].switch >> 1
    if not (starts_here or ends_here):
        record.transits += 1


@inlined
def count_escape(state: SimulationState, marks: int) -> None:
    """Count a hop in the current batch, if its marks show that it is on the escape network."""
    if marks & ESCAPING and state.counters[0].batch != NONE:
        state.statistics.batches[state.counters[0].batch].escapes += 1


@inlined
def count_delivery(state: SimulationState, packet: int, tail_arrives: int) -> None:
    """Count a delivered packet. While measuring, add its latency, hops and misrouting to the
    statistics."""
    counters = state.counters[0]
    record = state.network.packets[packet]
    statistics = state.statistics
    counters.delivered += 1
    counters.last_delivery = max(counters.last_delivery, tail_arrives)
    if counters.batch != NONE:
        latency = tail_arrives - record.created
        batch = statistics.batches[counters.batch]
        batch.packets += 1
        batch.latency += latency
        batch.hops += record.hops
        batch.most_hops = max(batch.most_hops, record.hops)
        batch.transits += record.transits
        batch.misrouted += 1 if record.marks & (WENT_GLOBAL | WENT_LOCAL) else 0
        batch.globally_misrouted += 1 if record.marks & WENT_GLOBAL else 0
        statistics.by_source[record.source] += 1
        shift = max(0, 63 - _BIN_BITS - leading_zeros(latency))
        statistics.histogram[(shift << _BIN_BITS) + (latency >> shift)] += 1


def bin_latency(bins: Array) -> Array:
    """Return the lowest latency that falls into each of these histogram bins."""
    shift = np.maximum(0, (bins >> _BIN_BITS) - 1)
    return (bins - (shift << _BIN_BITS)) << shift
