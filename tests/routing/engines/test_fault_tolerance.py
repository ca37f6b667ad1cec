"""Provisional routes and FRoots."""

from functools import cache
from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

from optnet import load_design, load_fabric, route_with, run_campaign
from optnet.routing.engines.provisional import provisional
from optnet.routing.engines.updown import breadth_first, updown
from tests.support import all_routes, fabrics, graph_of, is_safe, waits_for


def test_provisional_routes_are_complete_and_safe_on_200_fabrics():
    for seed in range(200):
        switches = 6 + seed % 19
        links = min(switches - 1 + seed % 23, switches * (switches - 1) // 2)
        assert is_safe(
            route_with(
                load_fabric(f"irregular:switches={switches},links={links},seed={seed}"),
                "provisional",
            )
        )


@given(fabric=fabrics())
def test_final_tables_can_replace_provisional_ones_from_the_leaves_up(fabric):
    """A packet may meet any later state at each hop, but never an earlier one."""
    order = breadth_first(fabric, 0)
    old, new = provisional(fabric, order).ports, updown(fabric, order).ports
    loaded_at, channels, waits = len(order) - np.argsort(order), fabric.channels, nx.DiGraph()
    for host in range(fabric.host_count):
        todo, seen = [(-1, int(home), 0) for home in fabric.host_switch], set()
        while todo:
            held, switch, time = todo.pop()
            choices = [(new, max(time, loaded_at[switch]))] + [(old, time)] * bool(
                time < loaded_at[switch]
            )
            for table, then in choices:
                wanted = int(channels.at[switch, table[host, switch]])
                assert wanted >= 0 or switch == fabric.host_switch[host]
                if wanted >= 0:
                    waits.add_edge(held, wanted)
                    todo += {(wanted, int(channels.target[wanted]), then)} - seen
                    seen.add((wanted, int(channels.target[wanted]), then))
    assert nx.is_directed_acyclic_graph(waits)


def survives_every_switch(design):
    fabric, graph = design.fabric, nx.Graph(graph_of(design.fabric))
    splitting = set(nx.articulation_points(graph))
    assert design.routing.uncovered == [fabric.switch_names[n] for n in sorted(splitting)]
    far = {
        (a, p): b for link in fabric.links.tolist() for a, p, b, _ in (link, link[2:] + link[:2])
    }
    before = all_routes(design)
    for failed in set(graph) - splitting:
        layer, after = int(design.routing.leaf_layers[failed]), []
        rescue = design.routing.fallback(failed).ports
        for (source, target), route in before.items():
            if failed in fabric.host_switch[[source, target]]:
                continue
            cut = next((n for n, hop in enumerate(route) if far[hop[:2]] == failed), None)
            hops, switch = route[:cut], None if cut is None else route[cut][0]
            while cut is not None and switch != fabric.host_switch[target]:
                hops.append((switch, int(rescue[target, switch]), layer))
                switch = far[hops[-1][:2]]
                assert switch != failed and len(hops) < 3 * len(graph)
            after.append(hops)
        assert nx.is_directed_acyclic_graph(waits_for([*before.values(), *after]))
    return True


@given(fabric=fabrics())
def test_froots_survives_every_switch_that_does_not_split_the_fabric(fabric):
    assert survives_every_switch(route_with(fabric, "froots"))


@cache
def fewest_layers(spec):
    graph = nx.Graph(graph_of(load_fabric(spec)))
    coverable = sorted(set(graph) - set(nx.articulation_points(graph)))
    for count in range(1, len(graph) + 1):
        for layers in product(range(count), repeat=len(coverable)):
            sets = [
                {s for s, n in zip(coverable, layers, strict=True) if n == layer}
                for layer in range(count)
            ]
            if all(
                not graph.subgraph(one).edges and nx.is_connected(graph.subgraph(set(graph) - one))
                for one in sets
            ):
                return count


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
@pytest.mark.parametrize("fabric", ["irregular:switches=8,links=13,seed=3", "mesh:3x2", "torus:5"])
def test_the_drivers_find_the_fewest_layers(monkeypatch, tmp_path, driver, fabric):
    monkeypatch.setattr("optnet.problems.froots_layers.MOST_TRIES", 200)
    tables = {
        "problem": {"kind": "froots-layers", "fabric": fabric},
        "objective": [{"name": "lanes"}],
    }
    result = run_campaign(
        tables
        | {
            "search": {
                "driver": driver,
                "evaluations": 6,
                "start": "random",
                "rounds": 3,
                "population": 2,
            }
        },
        tmp_path,
        jobs=1,
    )
    design = load_design(tmp_path)
    assert design.lanes == fewest_layers(fabric) and survives_every_switch(design)
    assert driver != "cpsat" or result.status == "optimal"
