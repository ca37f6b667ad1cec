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
from optnet.network.nodes import ranked_hosts
from optnet.routing.trees import senders_by_entry

LEAVES_IN_REACH = 4  # how far ranks drift, as a number of leaves
NEXT_MESSAGE = 1.0  # the weight of blocking at the sender, where all that between switches has 1
SWEEPS = 200


def destination_lanes(fabric: Fabric, ports: Array, lanes: int, rng: np.random.Generator) -> Array:
    """Choose a lane for each destination host, so that hosts whose flows meet under `ports` get
    different ones."""
    chosen = np.zeros(fabric.host_count, np.uint8)
    if lanes > 1:
        hosts = ranked_hosts(fabric)
        conflicts = lane_conflicts(fabric, ports, hosts, lanes)
        chosen[hosts] = _colour(conflicts, lanes, random_streams(rng))
    return chosen


def lane_conflicts(fabric: Fabric, ports: Array, hosts: Array, lanes: int) -> Array:
    """Estimate the blocking between hosts of nearby ranks. Entry [rank, k] is the harm if that
    rank shares a lane with the rank k + 1 after it."""
    per_leaf = int(np.diff(fabric.first_host).max())
    gaps = np.arange(1, min(max(LEAVES_IN_REACH * per_leaf, lanes), len(hosts) // 2) + 1)
    passing = senders_by_entry(fabric, ports)[hosts]
    shared = _shared_senders(ports[hosts], passing, len(gaps)) * (1 - gaps / (len(gaps) + 1))
    at_the_sender = np.where(gaps < lanes, NEXT_MESSAGE / gaps**2, 0)
    return shared * len(hosts) / max(1, shared.sum()) + at_the_sender


@kernel
def _shared_senders(ports: Array, passing: Array, reach: int) -> Array:
    """Count how much the routes to nearby ranks overlap. Entry [rank, k] sums the senders on the
    links that lead both to that rank and to the rank k + 1 after it."""
    shared = np.zeros((len(ports), reach))
    for rank in range(len(ports)):
        for gap in range(reach):
            other, total = (rank + gap + 1) % len(ports), 0
            for switch in range(ports.shape[1]):
                both = min(passing[rank, switch], passing[other, switch])
                total += both if ports[rank, switch] == ports[other, switch] else 0
            shared[rank, gap] = total
    return shared


@kernel
def _colour(conflicts: Array, lanes: int, random: Array) -> Array:
    """Return a lane for each rank that leaves little of `conflicts`. It anneals, starting from
    the lanes in rotation."""
    count = len(conflicts)
    harm = np.empty(lanes)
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
