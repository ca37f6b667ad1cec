"""The order in which ranks lie on a cluster's hosts."""

from functools import lru_cache

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric, described
from optnet.network.nodes import natural, nodes_of

ORDERS = ("leaves", "names", "nodes")


@lru_cache(maxsize=4)
def ranked_hosts(fabric: Fabric, order: str = "leaves") -> Array:
    """The computing hosts by name; or leaf by leaf, each leaf by its least name, and by port; or
    node by node, and by rail, without the nodes that lack an adapter."""
    if order == "nodes":
        nodes = nodes_of(fabric)
        its = ([host for host in hosts if fabric.computes[host]] for hosts in nodes.adapters)
        whole = [hosts for hosts in its if len(hosts) == nodes.usual_size]
        return read_only(np.array(whole or np.flatnonzero(fabric.computes)).ravel())
    hosts, homes = np.flatnonzero(fabric.computes).tolist(), fabric.host_switch.tolist()
    keys = {host: natural(described(fabric.host_names[host])) for host in hosts}
    by_name = sorted(hosts, key=keys.__getitem__)
    if order == "names":
        return read_only(np.array(by_name))
    least = {homes[host]: keys[host] for host in reversed(by_name)}
    return read_only(np.array(sorted(hosts, key=lambda host: least[homes[host]])))


def split_into_rails(fabric: Fabric, hosts: Array) -> list[Array]:
    """Each rail keeps the order of `hosts`."""
    rail = nodes_of(fabric).rail
    return [hosts[rail[hosts] == number] for number in np.unique(rail[hosts])]
