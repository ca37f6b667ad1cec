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
from optnet.traffic.model import LAST_CYCLE, Pattern, Trace, Traffic

WINDOWS = 100  # the measured cycles are tallied in this many parts


def _nothing(*dtypes: type) -> list[Array]:
    return [np.empty(0, dtype) for dtype in dtypes]


# One compiled loop serves both kinds of traffic, with the other kind left empty.
_NO_PATTERN = Pattern._make([*_nothing(float, np.int32, np.int64, np.int32, float), False])
_NO_TRACE = Trace(*_nothing(*[np.int32] * 5, np.int64, *[np.int32] * 3))  # type: ignore[arg-type]


def start_state(
    wiring: PortLayout, router: Forwarding, traffic: Traffic, load: float, seed: int
) -> SimulationState:
    """A trace is measured from its first cycle to its last."""
    settings = router.settings
    pattern, trace = (_NO_PATTERN, traffic) if isinstance(traffic, Trace) else (traffic, _NO_TRACE)
    hosts = len(wiring.ports) - wiring.first_host
    messages = len(trace.source)
    streams = np.random.PCG64(seed).random_raw(hosts + 1)
    state = SimulationState(
        Timing(
            wiring.lanes,
            router.own_lanes,
            settings.packet_flits,
            settings.router_delay,
            settings.packet_flits - 1 if wiring.queues_by_output else 0,
            wiring.input_speedup,
            ARBITRATIONS.index(settings.chosen_arbitration),
            settings.chosen("allocator_rounds"),
            wiring.first_host,
            *((0, LAST_CYCLE) if messages else (settings.warmup, settings.cycles)),
        ),
        np.zeros(1, COUNTERS),
        wiring.empty_network(streams[hosts:], router.note_rows),
        Sources(
            np.zeros(hosts, HOST),
            streams[:hosts],
            pattern,
            trace,
            np.zeros(messages, MESSAGE),
            np.empty(messages, np.int64),
            np.zeros(trace.processor.max(initial=0) + 1, np.int64),
            np.zeros(len(trace.jobs), np.int64),
        ),
        Statistics(
            np.zeros(WINDOWS, BATCH),
            np.zeros(HISTOGRAM_BINS, np.int64),
            np.zeros(hosts, np.int64),
            np.zeros((len(wiring.buffers), 2), np.int32),
        ),
    )
    _start_sources(state, float(load))
    return state


def with_pattern(state: SimulationState, pattern: Pattern, load: float) -> SimulationState:
    """Go on under another pattern. Packets that wait at their hosts take its destinations too."""
    state = state._replace(sources=state.sources._replace(pattern=pattern))
    _change_rates(state, float(load))
    return state


def pace_sources(state: SimulationState, load: float) -> None:
    """Hold each source of a simulation that has not yet begun to exactly its share of the load."""
    hosts, rates = state.sources.hosts, state.sources.pattern.rate
    sends = rates > 0
    hosts["paced_gap"][sends] = state.timing.packet_flits / (load * rates[sends])
    hosts["due"] = hosts["next_creation"]


@kernel
def _change_rates(state: SimulationState, load: float) -> None:
    _set_rates(by_reference(state), load)


@inlined
def _set_rates(state: SimulationState, load: float) -> None:
    sources, now = state.sources, state.counters[0].now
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
    state = by_reference(state)
    sources, flits = state.sources, state.timing.packet_flits
    state.counters[0].free_packet = NONE
    for source in range(len(sources.hosts)):
        host = sources.hosts[source]
        host.packet, host.first_message, host.next_creation = NONE, NONE, NEVER
    _set_rates(state, load)
    for successor in sources.trace.successors:
        sources.messages[successor].blockers += 1
    for index in range(len(sources.messages)):
        message = sources.messages[index]
        message.unsent = message.undelivered = (sources.trace.flits[index] + flits - 1) // flits
        if message.blockers == 0:
            set_timer(state, index, 0)
