"""The computers that a fabric's adapters belong to, their rails, and the order of ranks on them.

An adapter's description is usually its node's name and then its own, as in `gpu07 mlx5_3`.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric, without_guid

AGGREGATION_NODE = "Aggregation Node"  # in the description of a switch's own engine for SHARP
_SWITCHS_ROUTER = re.compile(r"MF0;.*/RT")  # how NVIDIA's switches describe their own router
MOST_ADAPTERS = 32  # with more, a name is that of a kind of node
RAIL_OPTIMISED = 0.8  # the share of adapters whose rail is that of their leaf
RANK_ORDERS = ("leaves", "names", "nodes")
Label = tuple[tuple[str, ...], int]  # the sort key of an adapter's own name, and its port


def natural_key(name: str) -> list[str]:
    """Return a sort key under which node9 comes before node10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


@dataclass(frozen=True, eq=False)
class Nodes:
    """The computers of a fabric, in the order of their names, each with its adapters.

    An adapter that was never named counts as a node by itself.
    """

    names: tuple[str, ...]  # [node] -> its name, or "" if it has none
    adapters: tuple[tuple[int, ...], ...]  # [node] -> its hosts, by rail
    of_host: Array  # [host] -> its node
    rail: Array  # [host] -> its rail, counted from 0
    computes: Array  # [node] -> whether any of its adapters computes

    @cached_property
    def usual_size(self) -> int:
        """The usual number of adapters in a computing node.

        It is the size of node that the most adapters belong to.
        """
        sizes = np.bincount(self.of_host)[self.of_host[self.computes[self.of_host]]]
        return int(np.bincount(sizes, minlength=2)[1:].argmax()) + 1

    @cached_property
    def are_single(self) -> bool:
        """Whether every node has just one adapter."""
        return len(self.names) == len(self.of_host)

    @cached_property
    def place_in_node(self) -> Array:
        """[host] -> its place among its node's adapters, which is its rail if none is missing."""
        places = np.empty(len(self.of_host), np.int32)
        for hosts in self.adapters:
            places[list(hosts)] = range(len(hosts))
        return read_only(places)

    def share(self, some: Array, others: Array) -> Array:
        """Return whether each host of `some` is in one node with its partner in `others`."""
        return self.of_host[some] == self.of_host[others]


def may_compute(description: str, is_router: bool = False) -> bool:
    """Whether a port of a dump can run jobs. Not every kind of dump says which are routers."""
    is_part_of_switch = AGGREGATION_NODE in description or _SWITCHS_ROUTER.fullmatch(description)
    return not (is_router or is_part_of_switch)


def is_aggregation(fabric: Fabric) -> Array:
    """Return a mask of the hosts that are a switch's own aggregation engine for SHARP.

    These carry no traffic. Other hosts that do not compute, such as storage, still send and
    receive.
    """
    return ~fabric.computes & np.array([AGGREGATION_NODE in name for name in fabric.host_names])


@lru_cache(maxsize=4)
def nodes_of(fabric: Fabric) -> Nodes:
    """Group the fabric's hosts into computers by their names, and find the rail of each."""
    texts = [without_guid(name) for name in fabric.host_names]
    named, labels = _group_by_node_name(fabric, texts)
    rail = _rails_by_leaf(fabric, _rails_by_label(named, labels, len(texts)), named)
    lone = set(range(len(texts))).difference(*named.values())
    nodes = [*named.items(), *(("", [host]) for host in sorted(lone))]
    nodes.sort(key=lambda node: natural_key(node[0] or texts[node[1][0]]))
    adapters = tuple(tuple(sorted(hosts, key=lambda h: (rail[h], labels[h]))) for _, hosts in nodes)
    of_host = np.empty(len(texts), np.int32)
    of_host[[host for hosts in adapters for host in hosts]] = np.repeat(
        range(len(nodes)), list(map(len, adapters))
    )
    computes = np.bincount(of_host, fabric.computes) > 0
    names = tuple(name for name, _ in nodes)
    return Nodes(names, adapters, *map(read_only, (of_host, rail, computes)))


def _group_by_node_name(
    fabric: Fabric, texts: list[str]
) -> tuple[dict[str, list[int]], list[Label]]:
    """Return the hosts of each named node, and for each host the label that it has in its node.

    `texts` are the hosts' descriptions.
    """
    named = defaultdict(list)
    labels = []
    ports = fabric.host_addresses["port"].tolist()
    for host, text in enumerate(texts):
        node, _, own = text.partition(" ")
        if own.isdecimal():  # In `host 12`, the number is part of the node's name.
            node, own = text, ""
        labels.append((tuple(natural_key(own.strip())), ports[host]))
        # The firmware's own text names no node.
        if text and not (re.match(r"MT\d+ ", text) or AGGREGATION_NODE in text):
            named[node].append(host)
    # Several machines may bear one name, such as localhost.
    single_machines = {
        name: hosts
        for name, hosts in named.items()
        if len(hosts) <= MOST_ADAPTERS and len({labels[host] for host in hosts}) == len(hosts)
    }
    return single_machines, labels


def _rails_by_label(named: dict[str, list[int]], labels: list[Label], hosts: int) -> Array:
    """Return each host's rail as its label suggests, or -1 for a host of no named node.

    The rail is the label's place among those of a complete node of the same kind, so that a missing
    adapter does not shift the others.
    """
    sets = {name: frozenset(labels[host] for host in its) for name, its in named.items()}
    counts = Counter(sets.values())
    kinds = [kind for kind, _ in counts.most_common(MOST_ADAPTERS)]
    rail = np.full(hosts, -1)
    wholes = {}
    for name, adapters in named.items():
        if (own := sets[name]) not in wholes:
            larger = [kind for kind in kinds if kind > own and 4 * counts[kind] >= counts[own]]
            whole = max([own, *larger], key=len)
            wholes[own] = sorted(whole)
        rail[adapters] = [wholes[own].index(labels[host]) for host in adapters]
    return rail


def _rails_by_leaf(fabric: Fabric, rail: Array, named: dict[str, list[int]]) -> Array:
    """Return the hosts' rails, corrected to the rail that most hosts on the same leaf have.

    This applies only where each leaf serves one rail. There the cable counts for more than the
    name, since names shift when an adapter is missing, and some adapters have none.
    """
    voters = np.array([host for hosts in named.values() if len(hosts) > 1 for host in hosts], int)
    votes = np.zeros((fabric.switch_count, MOST_ADAPTERS), int)
    np.add.at(votes, (fabric.host_switch[voters], rail[voters]), 1)
    if votes.max(axis=1).sum() < RAIL_OPTIMISED * len(voters):
        return rail.clip(0)
    is_decided = (2 * votes.max(axis=1) > votes.sum(axis=1))[fabric.host_switch]
    return np.where(is_decided, votes.argmax(axis=1)[fabric.host_switch], rail.clip(0))


def links_with_adapters(fabric: Fabric, sources: Array, targets: Array, between: Array) -> Array:
    """Return the links crossed from each source host to its target, given those `between` switches.

    Where nodes have several adapters, leaving a node is a choice. Then the two adapters' cables
    count too, and a pair inside one node crosses no link.
    """
    nodes = nodes_of(fabric)
    if nodes.usual_size == 1:
        return between
    return np.where(nodes.share(sources, targets), 0, between + 2)


@lru_cache(maxsize=4)
def ranked_hosts(fabric: Fabric, order: str = "leaves") -> Array:
    """Return the computing hosts in the order in which ranks are laid on them.

    `names` sorts them by name. `leaves` goes leaf by leaf, in the order of each leaf's least host
    name, and then by port. `nodes` goes node by node and then by rail, and leaves out the nodes
    that have more or fewer adapters than is usual.
    """
    if order == "nodes":
        nodes = nodes_of(fabric)
        computing = ([host for host in hosts if fabric.computes[host]] for hosts in nodes.adapters)
        whole = [hosts for hosts in computing if len(hosts) == nodes.usual_size]
        return read_only(np.array(whole or np.flatnonzero(fabric.computes)).ravel())
    hosts = np.flatnonzero(fabric.computes).tolist()
    keys = {host: natural_key(without_guid(fabric.host_names[host])) for host in hosts}
    by_name = sorted(hosts, key=keys.__getitem__)
    if order == "names":
        return read_only(np.array(by_name))
    leaf_of = fabric.host_switch.tolist()
    least_name = {leaf_of[host]: keys[host] for host in reversed(by_name)}
    return read_only(np.array(sorted(hosts, key=lambda host: least_name[leaf_of[host]])))


def split_into_rails(fabric: Fabric, hosts: Array) -> list[Array]:
    """Split the hosts into one array for each rail, each in the order of `hosts`."""
    rail = nodes_of(fabric).rail
    return [hosts[rail[hosts] == number] for number in np.unique(rail[hosts])]
