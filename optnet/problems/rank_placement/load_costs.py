"""A high power of each link's load, phase by phase. A swap reroutes only its two ranks' flows."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, record, wide
from optnet.network.fabric import Channels
from optnet.problems.rank_placement.annealing import EMPTY, Chain, run_stage
from optnet.routing.by_table import TableRouting
from optnet.traffic.matrix import Matrix

FLOW = record(source="i4", destination="i4", phase="i4", weight="f8")


class Flows(NamedTuple):
    table: Array
    first: Array  # those of rank r, to it or from it, are of_ranks[first[r]:first[r + 1]]
    of_ranks: Array


class LinkLoads(NamedTuple):
    flows: Flows
    channels: Channels
    ports: Array
    homes: Array  # [host]
    slowness: Array  # [channel]
    slot_hosts: Array
    loads: Array  # [phase, channel]


def flows_of(matrix: Matrix, phase: Array | int, ranks: int) -> Flows:
    table = np.zeros(len(matrix.source), FLOW)
    table["source"], table["destination"] = matrix.source, matrix.destination
    table["phase"], table["weight"] = phase, matrix.weight / matrix.weight.max()
    table = table[matrix.source != matrix.destination]
    ends = np.append(table["source"], table["destination"])
    first = np.append(0, np.bincount(ends, minlength=ranks).cumsum())
    return Flows(table, first, np.argsort(ends, kind="stable") % max(1, len(table)))


def link_loads(network: TableRouting, flows: Flows, slot_hosts: Array, slots: Array) -> LinkLoads:
    fabric = network.fabric
    loads = np.zeros((flows.table["phase"].max(initial=0) + 1, len(fabric.channels.source)))
    routes = fabric.channels, network.ports, fabric.host_switch, 1 / fabric.channel_rates
    costs = LinkLoads(flows, *routes, slot_hosts, loads)
    _add_all(costs, slot_hosts[slots])
    return costs


@kernel
def _add_all(costs: LinkLoads, hosts: Array) -> None:
    for flow in costs.flows.table:
        _add(costs, flow.phase, hosts[flow.source], hosts[flow.destination], flow.weight)


@kernel
def load_stage(
    costs: LinkLoads, chain: Chain, tries: int, temperature: float
) -> tuple[int, int, float]:
    return run_stage(costs, _change, _conclude, chain, tries, temperature)


@inlined
def _change(costs: LinkLoads, chain: Chain, rank: int, slot: int) -> float:
    return _reroute(costs, chain, rank, slot, 1.0)


@inlined
def _conclude(costs: LinkLoads, chain: Chain, rank: int, slot: int, is_taken: bool) -> None:
    if not is_taken:
        _reroute(costs, chain, rank, slot, -1.0)


@inlined
def _reroute(costs: LinkLoads, chain: Chain, rank: int, slot: int, sign: float) -> float:
    flows, slots, hosts = costs.flows, chain.placement.slot, costs.slot_hosts
    other, change = wide(chain.placement.rank_at[slot]), 0.0
    for mover in (wide(rank), other):
        for entry in range(flows.first[mover], flows.first[mover + 1] if mover != EMPTY else 0):
            flow = flows.table[flows.of_ranks[entry]]
            source, target, weight = flow.source, flow.destination, sign * flow.weight
            if mover == other and (source == rank or target == rank):
                continue
            start = slot if source == rank else slots[rank if source == other else source]
            end = slot if target == rank else slots[rank if target == other else target]
            change += _add(costs, flow.phase, hosts[slots[source]], hosts[slots[target]], -weight)
            change += _add(costs, flow.phase, hosts[start], hosts[end], weight)
    return change


@inlined
def _add(costs: LinkLoads, phase: int, source: int, target: int, weight: float) -> float:
    switch, change = wide(costs.homes[source]), 0.0
    while switch != costs.homes[target]:
        channel = costs.channels.at[switch, costs.ports[target, switch]]
        before = costs.loads[phase, channel]
        after = costs.loads[phase, channel] = before + weight * costs.slowness[channel]
        change += after**6 - before**6
        switch = wide(costs.channels.target[channel])
    return change
