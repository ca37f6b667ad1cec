"""Generated traces of collective operations. They are defined on ranks; `hosts` places those."""

import math

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.network.options import Family, Spec
from optnet.network.traffic.model import Trace, check_message_count, trace_of
from optnet.network.traffic.patterns import rank_grid

COLLECTIVES = {
    "all-to-all": Family("all-to-all:flits=64", ("flits",)),
    "all-reduce": Family("all-reduce:flits=1024,algorithm=ring", ("flits", "algorithm")),
    "halo": Family("halo:flits=64,steps=4,compute=0", ("flits", "steps", "compute")),
}

Step = tuple[Array, Array]  # the senders and receivers of the messages of one step


def collective_trace(spec: Spec, fabric: Fabric, hosts: Array) -> Trace:
    count, ranks = len(hosts), np.arange(len(hosts))
    if count < 2:
        raise InputError("a collective needs two hosts or more. Use a larger fabric.")
    if spec.family == "all-to-all":
        check_message_count(count * (count - 1))
        shifts = np.arange(1, count).repeat(count)
        senders = np.tile(ranks, count - 1)
        receivers = (senders + shifts) % count
        return trace_of(hosts[senders], hosts[receivers], spec.integer("flits", 64), np.empty(0))
    if spec.family == "halo":
        exchange = _halo_exchange(fabric, count)
        steps = spec.integer("steps", 4)
        check_message_count(len(exchange[0]) * steps)
        compute = spec.integer("compute", 0, least=0)
        return _in_steps([exchange] * steps, hosts, spec.integer("flits", 64), compute)
    flits = spec.integer("flits", 1024)
    if spec.choice("algorithm", ("ring", "doubling")) == "doubling":
        return _in_steps(_recursive_doubling(count), hosts, flits)
    check_message_count(2 * count * (count - 1))
    pass_on = ranks, (ranks + 1) % count
    return _in_steps([pass_on] * (2 * (count - 1)), hosts, math.ceil(flits / count))


def _in_steps(steps: list[Step], hosts: Array, flits: int, compute: int = 0) -> Trace:
    """A rank sends its messages of one step when it has received those of its last step."""
    received: list[list[int]] = [[] for _ in hosts]
    waits, message = [], 0
    for senders, receivers in steps:
        waits += [
            (message + n, m) for n, rank in enumerate(senders.tolist()) for m in received[rank]
        ]
        for rank in senders.tolist():
            received[rank] = []
        for rank in receivers.tolist():
            received[rank].append(message)
            message += 1
    source, destination = np.concatenate(steps, axis=1)
    return trace_of(hosts[source], hosts[destination], flits, np.array(waits, int), delay=compute)


def _recursive_doubling(count: int) -> list[Step]:
    """Ranks past the largest power of two hand their data in first, and get the result last."""
    bits = count.bit_length() - 1
    core, extra = np.arange(2**bits), np.arange(2**bits, count)
    exchanges = [(core, core ^ (1 << bit)) for bit in range(bits)]
    return [(extra, extra - len(core)), *exchanges, (extra - len(core), extra)]


def _halo_exchange(fabric: Fabric, count: int) -> Step:
    """Each rank sends to both neighbours in every dimension of a periodic grid."""
    grid, per_point = rank_grid(fabric, count) or (_near_cube(count), 1)
    ranks = np.arange(count)
    units = np.eye(len(grid.radices), dtype=int)
    neighbours = [
        grid.switch_at(grid.coordinates() + step).repeat(per_point) * per_point + ranks % per_point
        for step in np.concatenate([units, -units])
    ]
    return np.tile(ranks, len(neighbours)), np.concatenate(neighbours)


def _near_cube(count: int) -> Grid:
    radices = []
    for dimensions in (3, 2, 1):
        root = round(count ** (1 / dimensions))
        radices.append(next(size for size in range(root, 0, -1) if count % size == 0))
        count //= radices[-1]
    return Grid(tuple(radix for radix in radices if radix > 1), wraps=True)
