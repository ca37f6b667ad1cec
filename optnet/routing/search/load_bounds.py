"""Lower bounds on the lanes and on the max load."""

import math

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.engines.minhop import nearer
from optnet.routing.layering import Layering
from optnet.routing.tables import empty_table

LP_WORK = 6e7  # channel visits
MOST_LP_ROUNDS = 300


def forced_routes(fabric: Fabric) -> Array:
    """Return a table with only the entries that all minimal routings share."""
    channels, ports = fabric.channels, empty_table(fabric)
    for home in fabric.edge_switches:
        offered = nearer(fabric, home)
        choices = np.bincount(channels.source[offered], minlength=fabric.switch_count)
        only = offered & (choices[channels.source] == 1)
        ports[fabric.hosts_of(home), channels.source[only]] = channels.port[only]
    return ports


def fewest_minimal_lanes(fabric: Fabric) -> int:
    """Return a lower bound on the lanes of any minimal routing: 2 if the forced routes close a
    cycle, or else 1."""
    return 2 if Layering(forced_routes(fabric)).on(fabric).cycle else 1


def load_bound(fabric: Fabric, demand: Array, minimal: bool) -> float:
    """Return a lower bound on the max load under `demand`, of all routings with one path to each
    host, or of the `minimal` ones.

    No route is split, so the bound of the flows is rounded up to a sum of whole entries of
    `demand`.
    """
    bound = flow_bound(fabric, demand, minimal)
    if minimal:
        bound = max(bound, Layering(forced_routes(fabric)).on(fabric).max_load(demand))
    rates = np.unique(fabric.channel_rates)
    leaving = demand.copy()
    leaving[np.arange(fabric.host_count), fabric.host_switch] = 0
    flows = np.unique(leaving[leaving > 0]).astype(float)
    if not len(flows):
        return 0
    bound = max(bound, float(flows[-1] / rates[-1]))
    if not (flows % 1).any():
        grain: float = int(np.gcd.reduce(flows.astype(np.int64)))
    elif not (flows % flows[0]).any():
        grain = float(flows[0])
    else:
        return bound
    return float((grain * np.ceil(bound * rates / grain * (1 - 1e-9)) / rates).min())


def flow_bound(fabric: Fabric, demand: Array, minimal: bool) -> float:
    """Return a lower bound on the max load that holds even if flows may be split at will.

    It comes from the dual of the multi-commodity flow LP. Give the channels any lengths. The
    traffic must travel at least its shortest distances, so the busiest channel carries at least
    that total over the sum of length x rate. Lengths that follow the load of the shortest routes so
    far close in on the best such bound.
    """
    channels = fabric.channels
    if not len(channels.source):
        return 0.0
    edges = fabric.edge_switches
    by_switch = np.add.reduceat(demand, fabric.first_host[edges], dtype=float)
    by_switch[np.arange(len(edges)), edges] = 0
    leaving = by_switch.sum(axis=0)
    rates = fabric.channel_rates
    degree = np.bincount(channels.source, rates)
    bound = max((leaving / degree).max(), (by_switch.sum(axis=1) / degree[edges]).max())
    nearest_first = np.argsort(fabric.distances[edges], axis=1, kind="stable")
    hops = fabric.distances[edges]

    def bound_for(lengths: Array) -> tuple[float, Array]:
        loads = _shortest_loads(channels, hops, nearest_first, by_switch, lengths, minimal)
        return loads @ lengths / (rates @ lengths), loads / rates

    work_per_round = len(edges) * len(channels.source) * (1 if minimal else 4)
    rounds = int(np.clip(LP_WORK / work_per_round, 1, MOST_LP_ROUNDS))
    lengths = np.ones(len(channels.source))
    mean_loads = np.zeros(len(channels.source))
    for done in range(rounds):
        value, loads = bound_for(lengths)
        if not loads.any():
            return 0.0
        mean_loads += (loads - mean_loads) * 2 / (done + 2)
        heat = mean_loads / mean_loads.max()
        bound = max(bound, value)
        lengths = 1e-9 + np.exp(2 * math.sqrt(done + 1) * (heat - 1))
    if rounds > 10:
        for threshold in (0.999, 0.97, 0.9):  # the hottest channels often form a cut
            bound = max(bound, bound_for(1e-9 + (heat >= threshold))[0])
    return float(bound)


@kernel
def _shortest_loads(
    channels: Channels,
    hops: Array,
    nearest_first: Array,
    demand: Array,
    lengths: Array,
    minimal: bool,
) -> Array:
    """Return each channel's load if all demand takes the routes that are shortest by `lengths`. If
    `minimal`, only routes of the fewest hops count.

    `hops`, `nearest_first` and `demand` have a row for each switch with hosts.
    """
    loads, count = np.zeros(len(lengths)), hops.shape[1]
    distance, leaves_by = np.empty(count), np.empty(count, np.int64)
    for home in range(len(hops)):
        order = nearest_first[home]
        distance.fill(np.inf)
        distance[order[0]], changed = 0, True
        while changed:  # Bellman-Ford; minimal routes need only one sweep
            changed = False
            for switch in order[1:]:
                for channel in range(channels.first[switch], channels.first[switch + 1]):
                    peer = channels.target[channel]
                    allowed = not minimal or hops[home, peer] < hops[home, switch]
                    if allowed and lengths[channel] + distance[peer] < distance[switch]:
                        distance[switch] = lengths[channel] + distance[peer]
                        leaves_by[switch] = channel
                        changed = not minimal
        for source in order[1:]:
            switch = source
            while switch != order[0] and demand[home, source]:
                loads[leaves_by[switch]] += demand[home, source]
                switch = channels.target[leaves_by[switch]]
    return loads
