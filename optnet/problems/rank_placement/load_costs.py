"""The cost of a placement as the sixth power of each link's load, summed over all phases.

A swap reroutes only its two ranks' flows.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, record, wide
from optnet.network.fabric import Channels
from optnet.problems.rank_placement.annealing import EMPTY, AnnealingChain, run_stage
from optnet.routing.by_table import TableRouting
from optnet.traffic.model import Matrix

FLOW = record(source="i4", destination="i4", phase="i4", weight="f8")


class RankFlows(NamedTuple):
    """The flows between ranks, with an index of those of each rank."""

    table: Array
    first: Array  # The flows to or from rank r are of_ranks[first[r]:first[r + 1]].
    of_ranks: Array


class LinkLoads(NamedTuple):
    """The load of each channel in each phase, and all that is needed to reroute a flow."""

    flows: RankFlows
    channels: Channels
    ports: Array
    host_switches: Array  # [host]
    slowness: Array  # [channel] -> 1 over its rate
    slot_hosts: Array
    loads: Array  # [phase, channel]


def flows_of(matrix: Matrix, phase: Array | int, ranks: int) -> RankFlows:
    """Index the flows of `matrix` by rank. `phase` is that of each flow, or one for all."""
    table = np.zeros(len(matrix.source), FLOW)
    table["source"], table["destination"] = matrix.source, matrix.destination
    table["phase"], table["weight"] = phase, matrix.weight / matrix.weight.max()
    table = table[matrix.source != matrix.destination]
    ends = np.append(table["source"], table["destination"])
    first = np.append(0, np.bincount(ends, minlength=ranks).cumsum())
    return RankFlows(table, first, np.argsort(ends, kind="stable") % max(1, len(table)))


def link_loads(
    network: TableRouting, flows: RankFlows, slot_hosts: Array, slots: Array
) -> LinkLoads:
    """Count the links' loads under the placement `slots`."""
    fabric = network.fabric
    loads = np.zeros((flows.table["phase"].max(initial=0) + 1, len(fabric.channels.source)))
    routes = fabric.channels, network.ports, fabric.host_switch, 1 / fabric.channel_rates
    costs = LinkLoads(flows, *routes, slot_hosts, loads)
    _add_all_flows(costs, slot_hosts[slots])
    return costs


@kernel
def _add_all_flows(costs: LinkLoads, hosts: Array) -> None:
    """Add every flow to the loads, with each rank on its entry of `hosts`."""
    for flow in costs.flows.table:
        _add_flow(costs, flow.phase, hosts[flow.source], hosts[flow.destination], flow.weight)


@kernel
def load_stage(
    costs: LinkLoads, chain: AnnealingChain, tries: int, temperature: float
) -> tuple[int, int, float]:
    """Run one stage of annealing on the links' loads. See `run_stage`."""
    return run_stage(costs, _change_of_swap, _conclude, chain, tries, temperature)


@inlined
def _change_of_swap(costs: LinkLoads, chain: AnnealingChain, rank: int, slot: int) -> float:
    """Change the loads as if `rank` had moved to `slot`, and return the change in cost."""
    return _reroute(costs, chain, rank, slot, 1.0)


@inlined
def _conclude(
    costs: LinkLoads, chain: AnnealingChain, rank: int, slot: int, is_taken: bool
) -> None:
    """Put the loads back if the swap that was tried is not taken."""
    if not is_taken:
        _reroute(costs, chain, rank, slot, -1.0)


@inlined
def _reroute(costs: LinkLoads, chain: AnnealingChain, rank: int, slot: int, sign: float) -> float:
    """Move the flows of `rank`, and of any rank at `slot`, to their routes after a swap.

    A `sign` of -1 undoes that. Return the change in cost.
    """
    flows, slots, hosts = costs.flows, chain.placement.slot, costs.slot_hosts
    other = wide(chain.placement.rank_at[slot])
    change = 0.0
    for mover in (wide(rank), other):
        for entry in range(flows.first[mover], flows.first[mover + 1] if mover != EMPTY else 0):
            flow = flows.table[flows.of_ranks[entry]]
            source, target, weight = flow.source, flow.destination, sign * flow.weight
            if mover == other and (source == rank or target == rank):
                continue
            start = slot if source == rank else slots[rank if source == other else source]
            end = slot if target == rank else slots[rank if target == other else target]
            change += _add_flow(
                costs, flow.phase, hosts[slots[source]], hosts[slots[target]], -weight
            )
            change += _add_flow(costs, flow.phase, hosts[start], hosts[end], weight)
    return change


@inlined
def _add_flow(costs: LinkLoads, phase: int, source: int, target: int, weight: float) -> float:
    """Add `weight` along the route between two hosts, and return the change in cost."""
    switch = wide(costs.host_switches[source])
    change = 0.0
    while switch != costs.host_switches[target]:
        channel = costs.channels.at[switch, costs.ports[target, switch]]
        before = costs.loads[phase, channel]
        after = costs.loads[phase, channel] = before + weight * costs.slowness[channel]
        change += after**6 - before**6
        switch = wide(costs.channels.target[channel])
    return change
