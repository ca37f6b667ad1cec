"""A slowdown that no routing gets below: the flows of a leaf must share out its links."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.dead_ends import dead_ends
from optnet.network.fabric import Fabric
from optnet.traffic.phases import Phases

WHOLE_FLOWS_PER_HOST = 16  # With more in a phase, it hardly matters that a flow cannot be split.


def slowdown_bound(fabric: Fabric, phases: Phases, paths: int = 1) -> float:
    """Return a lower bound on the slowdown of `phases`, for any routing with so many paths."""
    if not len(phases.source):
        return 1.0
    least, ideal = least_times(fabric, phases, paths)
    ratios = (least.sum(axis=0) / ideal.sum(axis=0).clip(1e-300)).clip(1)
    return float(np.average(ratios, weights=phases.job_sizes))


def least_times(fabric: Fabric, phases: Phases, paths: int = 1) -> tuple[Array, Array]:
    """Return two arrays of [phase, job]: the least time that any routing needs, and the time on
    the hosts' own links alone."""
    most = WHOLE_FLOWS_PER_HOST * int(np.diff(fabric.first_host).max())
    first = fabric.channels.first
    parts = paths if phases.is_striped else 1
    sharing = np.zeros((fabric.switch_count, most + 1))  # [switch, flows] -> on the busiest link
    time_per_flow = np.zeros(fabric.switch_count)
    is_useful = _useful_channels(fabric, phases)
    for switch in np.intersect1d(fabric.edge_switches, fabric.channels.source[is_useful]):
        leaving = slice(first[switch], first[switch + 1])
        rates = fabric.channel_rates[leaving][is_useful[leaving]]
        times = np.sort(np.arange(1, most * parts + 1) / parts / rates[:, None], axis=None)
        sharing[switch, 1:] = times[parts - 1 : most * parts : parts]
        time_per_flow[switch] = 1 / rates.sum()
    return _least_times(fabric.host_switch, fabric.host_rates, sharing, time_per_flow, phases)


def _useful_channels(fabric: Fabric, phases: Phases) -> Array:
    """Return a mask of the channels that lead into no dead end, or of all if a flow ends in one."""
    is_dead_end = dead_ends(fabric)
    on_dead_end = is_dead_end[fabric.host_switch]
    if on_dead_end.any() and (on_dead_end[phases.source] | on_dead_end[phases.destination]).any():
        return np.ones(len(fabric.channels.source), bool)
    return ~is_dead_end[fabric.channels.target]


@kernel
def _least_times(
    host_switch: Array, host_rates: Array, sharing: Array, time_per_flow: Array, phases: Phases
) -> tuple[Array, Array]:
    """Compute the two arrays of `least_times`. `sharing[switch, n]` is the least time in which n
    flows pass that switch's links, and beyond its end each flow takes `time_per_flow[switch]`."""
    shape = len(phases.first) - 1, len(phases.job_sizes)
    least, ideal = np.zeros(shape), np.zeros(shape)
    own, crossing = np.zeros((2, len(host_switch))), np.zeros((2, len(sharing)), np.int64)
    counted = np.empty((2, len(sharing)), np.int64)  # the job whose flows `crossing` holds
    for phase in range(shape[0]):
        own.fill(0)
        counted.fill(-1)
        for flow in range(phases.first[phase], phases.first[phase + 1]):
            ends, job = (phases.source[flow], phases.destination[flow]), phases.job[flow]
            for way, host in enumerate(ends):
                own[way, host] += (phases.senders[flow] if way else 1) / host_rates[host]
                ideal[phase, job] = max(ideal[phase, job], own[way, host])
                leaf, time = host_switch[host], ideal[phase, job]
                if host_switch[ends[0]] != host_switch[ends[1]]:
                    if counted[way, leaf] != job:
                        crossing[way, leaf] = 0
                    crossing[way, leaf] += phases.senders[flow]
                    counted[way, leaf] = job
                    flows = crossing[way, leaf]
                    if flows < sharing.shape[1]:
                        time = max(time, sharing[leaf, flows])
                    else:
                        time = max(time, flows * time_per_flow[leaf])
                least[phase, job] = max(least[phase, job], time)
    return least, ideal
