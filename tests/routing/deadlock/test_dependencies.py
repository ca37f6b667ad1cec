import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import Design
from optnet.routing.by_table import TableRouting
from optnet.routing.search.random_tables import random_layering
from optnet.routing.tables import lane_rule, uniform_ports
from tests.support import all_routes, fabrics, waits_for, walked_loads


def random_design(fabric, seed, lanes):
    """Routes along random spanning trees, with lanes that change at random turns."""
    rng, channels = np.random.default_rng(seed), fabric.channels
    ports = random_layering(fabric, rng).ports
    for host, home in enumerate(fabric.host_switch):
        reached = {home}
        while len(reached) < fabric.switch_count:
            channel = rng.integers(len(channels.source))
            if channels.target[channel] in reached and channels.source[channel] not in reached:
                ports[host, channels.source[channel]] = channels.port[channel]
                reached.add(channels.source[channel])
    kinds = uniform_ports(fabric)
    kinds[channels.source, channels.port] = rng.integers(3, size=len(channels.source))
    classes, levels = rng.integers(3, size=fabric.host_count), rng.integers(2, size=(3, 3))
    rule = lane_rule(classes, levels, kinds, rng.integers(lanes, size=(2, 3, 3)), np.zeros(2))
    return Design.of(TableRouting(fabric, ports, rule))


@settings(max_examples=150)
@given(fabric=fabrics(), seed=st.integers(0, 999), lanes=st.integers(1, 3))
def test_the_check_agrees_with_networkx(fabric, seed, lanes):
    design, channels = random_design(fabric, seed, lanes), fabric.channels
    routes = all_routes(design).values()
    expected = waits_for(routes)

    def named(channel, lane):
        return channels.source[channel], channels.port[channel], lane

    width = design.routing.lane_rule.lane_count
    edges = zip(*design.routing.dependencies.edges(), strict=True)
    assert {tuple(named(*divmod(node, width)) for node in edge) for edge in edges} == set(
        expected.edges
    )
    assert bool(design.cycle) != nx.is_directed_acyclic_graph(expected)
    cycle = [named(*member) for member in design.cycle]
    assert all(expected.has_edge(*edge) for edge in zip(cycle, cycle[1:] + cycle[:1], strict=True))
    assert design.lanes == 1 + max(lane for route in routes for *_, lane in route)
    assert np.array_equal(design.channel_loads, walked_loads(design))
