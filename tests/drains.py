"""Drains for tests, and fabrics whose switches have aggregation nodes."""

from dataclasses import replace

import numpy as np

from optnet.network.drains import DrainedPart, drain


def drained(fabric, *parts):
    """A part is a switch's number, or a pair of that and a port."""
    pairs = [part if isinstance(part, tuple) else (part, None) for part in parts]
    listed = [
        DrainedPart(fabric.switch_names[switch], port, f"line {line}")
        for line, (switch, port) in enumerate(pairs, 1)
    ]
    return drain(fabric, listed)


def with_sharp(fabric):
    """Every switch gets an aggregation node, on a port above all others."""
    count = fabric.switch_count
    switches = np.append(fabric.host_switch, np.arange(count))
    order = np.argsort(switches, kind="stable")
    names = [*fabric.host_names, *(f"Mellanox Aggregation Node {n}" for n in range(count))]
    added = np.zeros(count, fabric.host_addresses.dtype)
    added["node_guid"] = added["port_guid"] = 0x900000 + np.arange(count)
    added["port"], added["lid"] = 1, 1000 + np.arange(count)
    return replace(
        fabric,
        host_names=tuple(names[host] for host in order),
        host_switch=switches[order],
        host_port=np.append(fabric.host_port, [fabric.highest_port + 1] * count)[order],
        computes=np.append(fabric.computes, [False] * count)[order],
        host_addresses=np.concatenate([fabric.host_addresses, added])[order],
    )
