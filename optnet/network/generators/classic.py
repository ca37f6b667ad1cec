"""Generate tori, meshes, twin tori, dragonflies, fat trees and random fabrics."""

import math
from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.cabling import cable
from optnet.network.connectivity import stranded_switches
from optnet.network.fabric import MAX_PORT, Fabric, check_size
from optnet.network.layouts import Dragonfly, Grid, TwinTorus
from optnet.network.nodes import MOST_ADAPTERS

WIRINGS = ("palmtree", "absolute")
MOST_REGULAR_LINKS = 1_000_000  # drawing such a graph takes several seconds


def single_switch(hosts: int) -> Fabric:
    check_size(1, hosts, hosts)
    return cable("switch", [hosts], [])


def grid(radices: tuple[int, ...], wraps: bool, hosts: int = 1) -> Fabric:
    """Return a torus if it `wraps`, or else a mesh. A ring of two switches has only one link."""
    count = math.prod(radices)
    check_size(count, count * hosts, hosts)
    layout = Grid(radices, wraps)
    coordinates = layout.coordinates()
    edges = []
    for dimension, radix in enumerate(radices):
        ahead = layout.switch_at(coordinates + np.eye(len(radices), dtype=int)[dimension])
        linked = (coordinates[:, dimension] < radix - 1) | (wraps and radix > 2)
        edges.append(np.column_stack([np.arange(count), ahead])[linked])
    return cable("grid", np.full(count, hosts), np.concatenate(edges), layout)


def dimension_split(dimensions: int) -> Array:
    """Return the `cards` of a twin torus whose first card holds the lower half of the ports."""
    return (np.arange(2 * dimensions) >= dimensions).astype(np.uint8)[None, :]


def twin_torus(layout: TwinTorus, hosts: int = 1) -> Fabric:
    """Return the twin torus of that layout, with `hosts` on each of a node's two cards."""
    nodes = layout.node_count
    dimensions = len(layout.radices)
    check_size(2 * nodes, 2 * nodes * hosts, hosts + dimensions + 1)
    first_card = 2 * np.arange(nodes)
    coordinates = layout.grid.coordinates()
    switch = first_card[:, None] + layout.cards
    port = np.broadcast_to(layout.card_ports(hosts), switch.shape)
    inner = np.full(nodes, hosts + 1)
    links = [np.column_stack([first_card, inner, first_card + 1, inner])]
    for axis, step in enumerate(np.eye(dimensions, dtype=int)):
        plus = np.s_[:, 2 * axis]
        minus = np.s_[layout.grid.switch_at(coordinates + step), 2 * axis + 1]
        links.append(np.column_stack([switch[plus], port[plus], switch[minus], port[minus]]))
    name = "ndt:" + "x".join(map(str, layout.radices))
    bare = cable(name, np.full(2 * nodes, hosts), [], layout)
    return replace(bare, links=np.concatenate(links).astype(np.int32))


def dragonfly(a: int, h: int, p: int = 1, wiring: str = "palmtree") -> Fabric:
    """Return a dragonfly: a·h + 1 groups of `a` switches with `h` global links and `p` hosts."""
    groups = a * h + 1
    check_size(groups * a, groups * a * p, a - 1 + h + p)
    inside = np.column_stack(np.triu_indices(a, 1))
    local = (inside + a * np.arange(groups)[:, None, None]).reshape(-1, 2)
    low, high = np.triu_indices(groups, 1)
    if wiring == "palmtree":
        low_link, high_link = (low - high) % groups - 1, high - low - 1
    else:
        low_link, high_link = high - 1, low
    layout = Dragonfly(tuple(switch // a for switch in range(groups * a)))
    remote = np.column_stack([low * a + low_link // h, high * a + high_link // h])
    return cable("dragonfly", np.full(groups * a, p), np.concatenate([local, remote]), layout)


def fat_tree(k: int, n: int, hosts: int | None = None) -> Fabric:
    """Return a k-ary n-tree. Only the lowest level has hosts, by default k on each switch."""
    hosts = k if hosts is None else hosts
    check_size(n, 0, k + (max(k, hosts) if n > 1 else 0))
    width = k ** (n - 1)
    check_size(n * width, width * hosts)
    lower, digit = np.divmod(np.arange(width * k), k)
    edges = []
    for level in range(n - 1):
        upper = lower + (digit - lower // k**level % k) * k**level
        edges.append(np.column_stack([level * width + lower, (level + 1) * width + upper]))
    return cable("fattree", [hosts] * width + [0] * ((n - 1) * width), edges)


def irregular(switches: int, links: int, rng: np.random.Generator, hosts: int = 1) -> Fabric:
    """Return a random fabric: a random tree, plus links between switches not yet joined."""
    check_size(switches, switches * hosts, hosts)
    most = switches * min(switches - 1, MAX_PORT - hosts) // 2
    if not switches - 1 <= links <= most:
        raise InputError(f"{switches} switches need links={switches - 1} to links={most}.")
    edges = {(int(rng.integers(switch)), switch): None for switch in range(1, switches)}
    while len(edges) < links:
        for low, high in np.sort(rng.integers(switches, size=(links, 2))).tolist():
            if low != high and len(edges) < links:
                edges[low, high] = None
    return cable("irregular", np.full(switches, hosts), list(edges))


def regular(switches: int, degree: int, rng: np.random.Generator, hosts: int = 1) -> Fabric:
    """Return a connected random fabric in which every switch has `degree` links."""
    check_size(switches, switches * hosts, degree + hosts)
    if not min(2, switches - 1) <= degree < switches or switches * degree % 2:
        raise InputError(
            "no connected graph has that degree. Use a degree from 2 to switches - 1, "
            "and an even switches x degree."
        )
    if switches * degree > 2 * MOST_REGULAR_LINKS:
        raise InputError(
            f"past the limit of {MOST_REGULAR_LINKS:,} links. Lower switches or degree."
        )
    if degree == 2:  # The ring is the only connected graph of this degree.
        return replace(grid((switches,), True, hosts), layout=None)
    import networkx as nx  # It is slow to import.

    # networkx restarts without end on a large graph that is nearly complete.
    is_dense = degree > max(100, 0.7 * switches)
    while True:
        drawn = switches - 1 - degree if is_dense else degree
        graph = nx.random_regular_graph(drawn, switches, seed=int(rng.integers(2**32)))
        edges = (nx.complement(graph) if is_dense else graph).edges
        fabric = cable("regular", np.full(switches, hosts), sorted(edges))
        if not len(stranded_switches(fabric)):
            return fabric


def with_rails(tree: Fabric, rails: int) -> Fabric:
    """Return the tree with its hosts renamed as the adapters of nodes that have `rails` each.

    Every `rails` leaves in a row serve the same nodes, each leaf with one of their adapters.
    """
    leaves = tree.edge_switches
    if len(leaves) % rails or rails > MOST_ADAPTERS:
        raise InputError(
            f"the rails must divide the {len(leaves)} leaves, and be at most {MOST_ADAPTERS}."
        )
    unit, rail = np.divmod(np.searchsorted(leaves, tree.host_switch), rails)
    node = unit * (tree.host_count // len(leaves)) + tree.host_port
    digits = len(str(node.max()))
    names = (
        f"gpu{n:0{digits}} mlx5_{r}" for n, r in zip(node.tolist(), rail.tolist(), strict=True)
    )
    return replace(tree, host_names=tuple(names))
