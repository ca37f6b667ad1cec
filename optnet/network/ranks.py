"""The order in which ranks lie on a cluster's hosts, and its rails.

An adapter's description is usually its node's name and then its own, as in `gpu07 mlx5_3`.
"""

import re
from collections import defaultdict
from functools import lru_cache

import numpy as np

from optnet.arrays import read_only
from optnet.compiling.kernels import Array
from optnet.network.fabric import Fabric, described

ORDERS = ("leaves", "names")


def natural(name: str) -> list[str]:
    """A key under which node9 comes before node10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


@lru_cache(maxsize=4)
def ranked_hosts(fabric: Fabric, order: str = "leaves") -> Array:
    """The computing hosts by name; or leaf by leaf, each leaf by its least name, and by port."""
    hosts, homes = np.flatnonzero(fabric.computes).tolist(), fabric.host_switch.tolist()
    keys = {host: natural(described(fabric.host_names[host])) for host in hosts}
    by_name = sorted(hosts, key=keys.__getitem__)
    if order == "names":
        return read_only(np.array(by_name))
    least = {homes[host]: keys[host] for host in reversed(by_name)}
    return read_only(np.array(sorted(hosts, key=lambda host: least[homes[host]])))


def adapters_by_node(fabric: Fabric) -> dict[str, list[int]]:
    """By the first word of their descriptions. Those that were never named are in no node."""
    nodes = defaultdict(list)
    for host in ranked_hosts(fabric, "names").tolist():
        description = described(fabric.host_names[host])
        if description and not re.match(r"MT\d+ ", description):  # the firmware's own text
            nodes[description.split()[0].casefold()].append(host)
    return dict(nodes)


def split_into_rails(fabric: Fabric, hosts: Array) -> list[Array]:
    """The nth adapters of all nodes form rail n. Each rail keeps the order of `hosts`."""
    rail = np.zeros(fabric.host_count, int)
    for adapters in adapters_by_node(fabric).values():
        rail[adapters] = range(len(adapters))
    return [hosts[rail[hosts] == number] for number in np.unique(rail[hosts])]
