"""The single phase of an all-to-all that is sent at once, in far fewer flows than it has pairs."""

from collections.abc import Sequence

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.traffic.phases import Phases, phases_of


def all_pairs(fabric: Fabric, groups: Sequence[Array]) -> Phases:
    """Return one phase in which, within each group of hosts, every rank sends to every other.

    The ranks of a leaf share their route to a host, so one flow stands for them all.
    """
    groups = [hosts.astype(np.uint16) for hosts in groups if len(hosts) > 1]
    if not groups:
        return phases_of([], [])
    flows = [_flows_within(fabric, hosts) for hosts in groups]
    phases = phases_of([[one[:2] for one in flows]], list(map(len, groups)))
    return phases._replace(senders=np.concatenate([one[2] for one in flows]))


def _flows_within(fabric: Fabric, hosts: Array) -> tuple[Array, Array, Array]:
    """Return the sources, the destinations and the numbers of senders of one group's flows.

    The leaves on which a destination's own node hangs have a flow for each rank, so that those
    which stay inside the node can be told from the others.
    """
    _, leaf, sizes = np.unique(fabric.host_switch[hosts], return_inverse=True, return_counts=True)
    by_leaf = np.argsort(leaf, kind="stable")
    first_of_leaf = sizes.cumsum() - sizes
    node = nodes_of(fabric).of_host[hosts]
    has_node = np.zeros((node.max() + 1, len(sizes)), bool)
    has_node[node, leaf] = True
    is_near = has_node[node]  # [destination's rank, leaf]

    near_rank, near_leaf = np.nonzero(is_near)
    cell = np.arange(len(near_rank)).repeat(sizes[near_leaf])
    sender, receiver = by_leaf[first_of_leaf[near_leaf[cell]] + occurrence(cell)], near_rank[cell]
    sender, receiver = sender[sender != receiver], receiver[sender != receiver]

    def of_far_leaves(values: Array) -> Array:
        return np.broadcast_to(values, is_near.shape)[~is_near]

    return (
        np.append(hosts[sender], of_far_leaves(hosts[by_leaf[first_of_leaf]])),
        np.append(hosts[receiver], of_far_leaves(hosts[:, None])),
        np.append(np.ones(len(sender), np.uint16), of_far_leaves(sizes.astype(np.uint16))),
    )
