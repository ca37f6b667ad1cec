"""Spread the destinations over spare lanes, against head-of-line blocking.

Ranks drift apart, so at any time a link carries flows to hosts of nearby ranks. If two of those
share a lane, a jam on the way to one holds up the other. A host's next message waits behind its
last in the same way. The search colours the destinations so that little of either is left.
"""

import math

import numpy as np

from optnet.helpers.compiling.kernels import (
    Array,
    kernel,
    random_below,
    random_streams,
    random_unit,
)
from optnet.network.fabric import Fabric
from optnet.network.ranks import ranked_hosts
from optnet.routing.trees import senders_by_entry

LEAVES_IN_REACH = 4  # how far ranks drift, as a number of leaves
NEXT_MESSAGE = 1.0  # the weight of blocking at the sender, where all that between switches has 1
SWEEPS = 200


def destination_lanes(fabric: Fabric, ports: Array, lanes: int, rng: np.random.Generator) -> Array:
    """[destination] -> lane"""
    hosts, chosen = ranked_hosts(fabric), np.zeros(fabric.host_count, np.uint8)
    if lanes > 1:
        conflicts = lane_conflicts(fabric, ports, hosts, lanes)
        chosen[hosts] = _colour(conflicts, lanes, random_streams(rng))
    return chosen


def lane_conflicts(fabric: Fabric, ports: Array, hosts: Array, lanes: int) -> Array:
    """[rank, k] -> the harm if it has the lane of the rank k + 1 after it"""
    per_leaf = int(np.diff(fabric.first_host).max())
    gaps = np.arange(1, min(max(LEAVES_IN_REACH * per_leaf, lanes), len(hosts) // 2) + 1)
    passing = senders_by_entry(fabric, ports)[hosts]
    shared = _shared_senders(ports[hosts], passing, len(gaps)) * (1 - gaps / (len(gaps) + 1))
    return shared * len(hosts) / max(1, shared.sum()) + NEXT_MESSAGE / gaps**2 * (gaps < lanes)


@kernel
def _shared_senders(ports: Array, passing: Array, reach: int) -> Array:
    shared = np.zeros((len(ports), reach))
    for rank in range(len(ports)):
        for gap in range(reach):
            other, total = (rank + gap + 1) % len(ports), 0
            for switch in range(ports.shape[1]):
                both = min(passing[rank, switch], passing[other, switch])
                total += both * (ports[rank, switch] == ports[other, switch])
            shared[rank, gap] = total
    return shared


@kernel
def _colour(conflicts: Array, lanes: int, random: Array) -> Array:
    """Annealing, from the ranks in rotation."""
    count, harm = len(conflicts), np.empty(lanes)
    chosen = np.arange(count) % lanes
    for sweep in range(SWEEPS):
        temperature = 0.2 * 0.02 ** (sweep / SWEEPS)
        for rank in range(count):
            harm.fill(0)
            for gap in range(conflicts.shape[1]):
                earlier = (rank - gap - 1) % count
                harm[chosen[(rank + gap + 1) % count]] += conflicts[rank, gap]
                harm[chosen[earlier]] += conflicts[earlier, gap]
            lane = random_below(random, 0, lanes)
            if random_unit(random, 0) < math.exp((harm[chosen[rank]] - harm[lane]) / temperature):
                chosen[rank] = lane
    return chosen
