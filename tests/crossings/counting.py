"""A design's figures, counted hop by hop from its tables and its list of links."""

from collections import Counter
from itertools import permutations, product
from types import SimpleNamespace

import networkx as nx
import numpy as np

from tests.support import graph_of, waits_for, walk


def routes_by_path(design):
    """For each path, the hops of each pair of hosts."""
    tables, hosts = design.tables, range(design.fabric.host_count)
    paths = [
        SimpleNamespace(fabric=design.fabric, lane_rule=tables.lane_rule, ports=ports)
        for ports in tables.path_ports
    ]
    return [{pair: walk(path, *pair) for pair in product(hosts, repeat=2)} for path in paths]


def can_deadlock(paths):
    routes = [route for path in paths for route in path.values()]
    return not nx.is_directed_acyclic_graph(waits_for(routes))


def figures_of_cabling(fabric):
    graph = graph_of(fabric)
    return {"mean-distance": nx.average_shortest_path_length(graph), "diameter": nx.diameter(graph)}


def figures_of_routes(design, paths, flows=None):
    """`flows` are (source rank, destination rank, weight). Without them every pair sends once."""
    fabric = design.fabric
    if flows is None:
        weights = dict.fromkeys(permutations(range(fabric.host_count), 2), 1)
    else:
        host_of = range(fabric.host_count) if design.placement is None else design.placement
        weights = {(host_of[source], host_of[target]): weight for source, target, weight in flows}
    nodes = [name.split()[0] for name in fabric.host_names]
    loads, on_adapters = Counter(), 0
    # Loads are scaled so that uniform traffic, each host's share to itself included, counts pairs.
    scale = 1 if flows is None else fabric.host_count**2 / sum(weights.values())
    if flows is not None and len(set(nodes)) < len(nodes):
        # Traffic within a node stays there, and that between nodes crosses two adapters' links.
        weights = {pair: w for pair, w in weights.items() if nodes[pair[0]] != nodes[pair[1]]}
        on_adapters = 2 * sum(weights.values())
    for path, (pair, weight) in product(paths, weights.items()):
        for switch, port, _ in path[pair]:
            loads[switch, port] += weight / len(paths)
    distance, switch_of = dict(nx.shortest_path_length(graph_of(fabric))), fabric.host_switch
    shortest = sum(distance[switch_of[source]][switch_of[target]] for source, target in paths[0])
    lanes = [lane for path in paths for route in path.values() for _, _, lane in route]
    return {
        "lanes": 1 + max(lanes),
        "max-load": max(loads.values(), default=0) * scale,
        "hop-bytes": sum(loads.values()) + on_adapters,
        "stretch": np.mean([sum(map(len, path.values())) for path in paths]) / shortest,
    }
