"""The computers that a fabric's adapters belong to, and their rails.

An adapter's description is usually its node's name and then its own, as in `gpu07 mlx5_3`.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric, described

AGGREGATION_NODE = "Aggregation Node"  # in the description of a switch's own engine for SHARP
_SWITCHS_ROUTER = re.compile(r"MF0;.*/RT")  # how NVIDIA's switches describe their own router
MOST_ADAPTERS = 32  # with more, a name is that of a kind of node
RAIL_OPTIMISED = 0.8  # the share of adapters whose rail is that of their leaf
Label = tuple[tuple[str, ...], int]  # an adapter's own name, in its natural order, and its port


def natural(name: str) -> list[str]:
    """A key under which node9 comes before node10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


@dataclass(frozen=True, eq=False)
class Nodes:
    """They are in the order of their names. An adapter that was never named is a node by itself."""

    names: tuple[str, ...]  # empty for such a one
    adapters: tuple[tuple[int, ...], ...]  # [node] -> its hosts, by rail
    of_host: Array
    rail: Array  # [host]
    computes: Array  # [node]

    @cached_property
    def usual_size(self) -> int:
        """The adapters of the commonest kind of computing node, counted by adapters."""
        sizes = np.bincount(self.of_host)[self.of_host[self.computes[self.of_host]]]
        return int(np.bincount(sizes, minlength=2)[1:].argmax()) + 1

    @cached_property
    def are_single(self) -> bool:
        return len(self.names) == len(self.of_host)

    def share(self, some: Array, others: Array) -> Array:
        """Whether each two hosts are in one node."""
        return self.of_host[some] == self.of_host[others]


def may_compute(description: str, is_router: bool = False) -> bool:
    """Whether a port of a dump can run jobs. Not every kind of dump says which are routers."""
    is_part_of_switch = AGGREGATION_NODE in description or _SWITCHS_ROUTER.fullmatch(description)
    return not (is_router or is_part_of_switch)


def is_aggregation(fabric: Fabric) -> Array:
    """[host]. Other hosts that do not compute, such as storage, still send and receive."""
    return ~fabric.computes & np.array([AGGREGATION_NODE in name for name in fabric.host_names])


@lru_cache(maxsize=4)
def nodes_of(fabric: Fabric) -> Nodes:
    texts = [described(name) for name in fabric.host_names]
    named, labels = _by_name(fabric, texts)
    rail = _following_leaves(fabric, _rails_by_label(named, labels, len(texts)), named)
    lone = set(range(len(texts))).difference(*named.values())
    nodes = [*named.items(), *(("", [host]) for host in sorted(lone))]
    nodes.sort(key=lambda node: natural(node[0] or texts[node[1][0]]))
    adapters = tuple(tuple(sorted(hosts, key=lambda h: (rail[h], labels[h]))) for _, hosts in nodes)
    of_host = np.empty(len(texts), np.int32)
    of_host[[host for hosts in adapters for host in hosts]] = np.repeat(
        range(len(nodes)), list(map(len, adapters))
    )
    computes = np.bincount(of_host, fabric.computes) > 0
    names = tuple(name for name, _ in nodes)
    return Nodes(names, adapters, *map(read_only, (of_host, rail, computes)))


def _by_name(fabric: Fabric, texts: list[str]) -> tuple[dict[str, list[int]], list[Label]]:
    """The adapters of each named node, and the label of each host."""
    named, labels = defaultdict(list), []
    ports = fabric.host_addresses["port"].tolist()
    for host, text in enumerate(texts):
        node, _, own = text.partition(" ")
        if own.isdecimal():  # as in `host 12`
            node, own = text, ""
        labels.append((tuple(natural(own.strip())), ports[host]))
        # The firmware's own text names no node.
        if text and not (re.match(r"MT\d+ ", text) or AGGREGATION_NODE in text):
            named[node].append(host)
    # Several machines may bear one name, such as localhost.
    return {
        name: hosts
        for name, hosts in named.items()
        if len(hosts) <= MOST_ADAPTERS and len({labels[host] for host in hosts}) == len(hosts)
    }, labels


def _rails_by_label(named: dict[str, list[int]], labels: list[Label], hosts: int) -> Array:
    """An adapter's place among those of a whole node of its kind, or -1."""
    sets = {name: frozenset(labels[host] for host in its) for name, its in named.items()}
    counts = Counter(sets.values())
    kinds = [kind for kind, _ in counts.most_common(MOST_ADAPTERS)]
    rail, wholes = np.full(hosts, -1), {}
    for name, adapters in named.items():
        if (own := sets[name]) not in wholes:
            larger = [kind for kind in kinds if kind > own and 4 * counts[kind] >= counts[own]]
            whole = max([own, *larger], key=len)
            wholes[own] = sorted(whole)
        rail[adapters] = [wholes[own].index(labels[host]) for host in adapters]
    return rail


def _following_leaves(fabric: Fabric, rail: Array, named: dict[str, list[int]]) -> Array:
    """Where each leaf serves one rail, the cable counts for more than the name: names shift when
    an adapter is missing, and some adapters have none."""
    voters = np.array([host for hosts in named.values() if len(hosts) > 1 for host in hosts], int)
    votes = np.zeros((fabric.switch_count, MOST_ADAPTERS), int)
    np.add.at(votes, (fabric.host_switch[voters], rail[voters]), 1)
    if votes.max(axis=1).sum() < RAIL_OPTIMISED * len(voters):
        return rail.clip(0)
    is_decided = (2 * votes.max(axis=1) > votes.sum(axis=1))[fabric.host_switch]
    return np.where(is_decided, votes.argmax(axis=1)[fabric.host_switch], rail.clip(0))


def links_with_adapters(fabric: Fabric, sources: Array, targets: Array, between: Array) -> Array:
    """The links `between` switches on the way from host to host. Where nodes have several
    adapters, leaving one is a choice: then the adapters' two links count too, and none inside."""
    nodes = nodes_of(fabric)
    return between if nodes.usual_size == 1 else (between + 2) * ~nodes.share(sources, targets)
