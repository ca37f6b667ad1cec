"""How much a routing slows flows that run at once.

A link is as slow as its flows over its rate, and a flow as slow as its slowest link. The bandwidth
is the effective bisection bandwidth of ORCS (Schneider, Hoefler and Lumsdaine, 2009).
"""

import numpy as np

from optnet.compiled import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.network.traffic.phases import Phases
from optnet.routing.routed import RoutedFabric


def slowdown(design: RoutedFabric, phases: Phases) -> float:
    """A job's time over its time on the hosts' own links alone; the mean of jobs, by their size."""
    if not len(phases.source):
        return 1.0
    actual, ideal, _ = _times(design, phases)
    return float(np.average(actual / ideal, weights=phases.job_sizes))


def bandwidth(design: RoutedFabric, phases: Phases) -> float:
    """The mean share of its own rate that a flow gets."""
    return float(_times(design, phases)[2] / len(phases.source))


def _times(design: RoutedFabric, phases: Phases) -> tuple[Array, Array, float]:
    design.require_complete()
    fabric, ports = design.fabric, design.routing.ports
    rates = fabric.channel_rates, fabric.host_rates
    return _run_phases(fabric.channels, fabric.host_switch, ports, *rates, phases)


@kernel
def _run_phases(
    channels: Channels,
    homes: Array,
    ports: Array,
    rates: Array,
    host_rates: Array,
    phases: Phases,
) -> tuple[Array, Array, float]:
    """Each job's total time and ideal time, and the sum of the flows' shares."""
    jobs = len(phases.job_sizes)
    actual, ideal = np.zeros(jobs), np.zeros(jobs)
    slowest, slowest_alone = np.zeros(jobs), np.zeros(jobs)
    busy, sending, taking = np.zeros(len(rates)), np.zeros(len(homes)), np.zeros(len(homes))
    shares = 0.0
    for phase in range(len(phases.first) - 1):
        flows = range(phases.first[phase], phases.first[phase + 1])
        for counts in (slowest, slowest_alone, busy, sending, taking):
            counts.fill(0)
        for flow in flows:
            source, target = phases.source[flow], phases.destination[flow]
            sending[source] += 1 / host_rates[source]
            taking[target] += 1 / host_rates[target]
            switch = homes[source]
            while switch != homes[target]:
                channel = channels.at[switch, ports[target, switch]]
                busy[channel] += 1
                switch = channels.target[channel]
        for flow in flows:
            source, target, job = phases.source[flow], phases.destination[flow], phases.job[flow]
            time = alone = max(sending[source], taking[target])
            switch = homes[source]
            while switch != homes[target]:
                channel = channels.at[switch, ports[target, switch]]
                time = max(time, busy[channel] / rates[channel])
                switch = channels.target[channel]
            slowest[job], slowest_alone[job] = (
                max(slowest[job], time),
                max(slowest_alone[job], alone),
            )
            shares += alone / time
        for job in range(len(actual)):
            actual[job] += slowest[job]
            ideal[job] += slowest_alone[job]
    return actual, ideal, shares


def flows_on_channels(fabric: Fabric, ports: Array, phases: Phases, counted: Array) -> Array:
    """[phase, channel] -> its flows, of those that the mask counts. All routes must arrive."""
    return _count_flows(fabric.channels, fabric.host_switch, ports, phases, counted)


@kernel
def _count_flows(
    channels: Channels, homes: Array, ports: Array, phases: Phases, counted: Array
) -> Array:
    flows = np.zeros((len(phases.first) - 1, len(channels.source)), np.int64)
    for phase in range(len(flows)):
        for flow in range(phases.first[phase], phases.first[phase + 1]):
            switch, target = homes[phases.source[flow]], phases.destination[flow]
            while counted[flow] and switch != homes[target]:
                channel = channels.at[switch, ports[target, switch]]
                flows[phase, channel] += 1
                switch = channels.target[channel]
    return flows
