"""The state in which a simulation starts."""

import math

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.helpers.compiling.references import by_reference
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.hosts import schedule_creation
from optnet.simulator.links import wake
from optnet.simulator.messages import set_timer
from optnet.simulator.settings import ARBITRATIONS
from optnet.simulator.state import (
    BATCH,
    COUNTERS,
    HOST,
    MESSAGE,
    NEVER,
    NONE,
    SimulationState,
    Sources,
    Statistics,
    Timing,
)
from optnet.simulator.statistics import HISTOGRAM_BINS
from optnet.simulator.wiring import PortLayout
from optnet.traffic.model import LAST_CYCLE, Pattern, Trace, Traffic, with_connections

WINDOWS = 100  # the measured cycles are tallied in this many parts


def _empty_arrays(*dtypes: type) -> list[Array]:
    """Return an empty array of each of these types."""
    return [np.empty(0, dtype) for dtype in dtypes]


# One compiled loop serves both kinds of traffic, with the other kind left empty.
_NO_PATTERN = Pattern._make([*_empty_arrays(float, np.int32, np.int64, np.int32, float), False])
_NO_TRACE = Trace(*_empty_arrays(*[np.int32] * 5, np.int64, *[np.int32] * 3))  # type: ignore[arg-type]


def start_state(
    wiring: PortLayout, router: Forwarding, traffic: Traffic, load: float, seed: int
) -> SimulationState:
    """Build the state of a simulation at cycle 0: an empty network, and hosts with their first
    packets or messages scheduled.

    A trace is measured from its first cycle to its last.
    """
    settings = router.settings
    pattern, trace = (_NO_PATTERN, traffic) if isinstance(traffic, Trace) else (traffic, _NO_TRACE)
    hosts = len(wiring.ports) - wiring.first_host
    trace = with_connections(trace)
    messages = len(trace.source)
    streams = np.random.PCG64(seed).random_raw(hosts + 1)
    timing = Timing(
        lanes=wiring.lanes,
        own_lanes=router.own_lanes,
        packet_flits=settings.packet_flits,
        router_delay=settings.router_delay,
        credit_lag=settings.packet_flits - 1 if wiring.queues_by_output else 0,
        input_speedup=wiring.input_speedup,
        arbitration=ARBITRATIONS.index(settings.chosen_arbitration),
        allocator_rounds=settings.chosen("allocator_rounds"),
        first_host=wiring.first_host,
        warmup=0 if messages else settings.warmup,
        cycles=LAST_CYCLE if messages else settings.cycles,
    )
    sources = Sources(
        hosts=np.zeros(hosts, HOST),
        random=streams[:hosts],
        pattern=pattern,
        trace=trace,
        messages=np.zeros(messages, MESSAGE),
        newest=np.full(trace.connection.max(initial=0) + 1, NONE, np.int32),
        timers=np.empty(messages, np.int64),
        processors=np.zeros(trace.processor.max(initial=0) + 1, np.int64),
        job_ends=np.zeros(len(trace.jobs), np.int64),
    )
    statistics = Statistics(
        batches=np.zeros(WINDOWS, BATCH),
        histogram=np.zeros(HISTOGRAM_BINS, np.int64),
        by_source=np.zeros(hosts, np.int64),
        by_lane=np.zeros((len(wiring.buffers), 2), np.int32),
    )
    network = wiring.empty_network(streams[hosts:], router.note_rows)
    state = SimulationState(timing, np.zeros(1, COUNTERS), network, sources, statistics)
    _start_sources(state, float(load))
    return state


def with_pattern(state: SimulationState, pattern: Pattern, load: float) -> SimulationState:
    """Return the state of a running simulation, switched to another traffic pattern. Packets that
    wait at their hosts take its destinations too."""
    state = state._replace(sources=state.sources._replace(pattern=pattern))
    _change_rates(state, float(load))
    return state


def pace_sources(state: SimulationState, load: float) -> None:
    """Hold each source of a simulation that has not yet begun to exactly its share of the load."""
    hosts = state.sources.hosts
    rates = state.sources.pattern.rate
    sends = rates > 0
    hosts["paced_gap"][sends] = state.timing.packet_flits / (load * rates[sends])
    hosts["due"] = hosts["next_creation"]


@kernel
def _change_rates(state: SimulationState, load: float) -> None:
    """Call `_set_rates` from Python, after the pattern has changed."""
    _set_rates(by_reference(state), load)


@inlined
def _set_rates(state: SimulationState, load: float) -> None:
    """Set each host's rate of creating packets from the pattern and the load, and schedule its next
    packet."""
    sources = state.sources
    now = state.counters[0].now
    for source in range(len(sources.pattern.rate)):
        host = sources.hosts[source]
        chance = min(1.0, load * sources.pattern.rate[source] / state.timing.packet_flits)
        if chance == 0:
            host.next_creation = NEVER
            continue
        host.gap_scale = 1 / math.log1p(-chance)
        if host.next_creation >= now:  # else it has a backlog to send first
            host.next_creation = now - 1
            schedule_creation(state, source)
        wake(state.network, state.timing.first_host + source, now)


@kernel
def _start_sources(state: SimulationState, load: float) -> None:
    """Schedule each host's first packet under a pattern, or under a trace the messages that wait
    for no other."""
    state = by_reference(state)
    sources = state.sources
    flits = state.timing.packet_flits
    state.counters[0].free_packet = NONE
    for source in range(len(sources.hosts)):
        host = sources.hosts[source]
        host.packet = NONE
        host.first_message = NONE
        host.next_creation = NEVER
    _set_rates(state, load)
    for successor in sources.trace.successors:
        sources.messages[successor].blockers += 1
    for index in range(len(sources.messages)):
        message = sources.messages[index]
        message.unsent = message.undelivered = (sources.trace.flits[index] + flits - 1) // flits
        if message.blockers == 0:
            set_timer(state, index, 0)
