"""A drained fabric, against networkx."""

import pickle
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, load_fabric
from optnet.network.dead_ends import dead_ends
from optnet.network.drained_fabric import whole_of
from optnet.network.drains import DrainedPart, drain
from optnet.store.fabrics import fabric_of, fabric_record
from tests.drains import drained, with_sharp
from tests.support import fabrics, graph_of

TREE = "leafspine:leaves=3,spines=2,hosts=2"  # The spines are 3 and 4, on the ports 3 and 4.


@st.composite
def drains(draw):
    fabric = draw(fabrics(most_hosts=1))
    ends = [tuple(end) for end in fabric.links.reshape(-1, 2).tolist()]
    part = st.sampled_from([*range(fabric.switch_count), *ends])
    return fabric, draw(st.lists(part, max_size=6))


def links_of(fabric):
    """Each link as the set of its two ends, by name."""
    names = fabric.switch_names
    return {frozenset([(names[a], p), (names[b], q)]) for a, p, b, q in fabric.links.tolist()}


def graph_without(fabric, parts):
    graph = nx.MultiGraph()
    graph.add_nodes_from(range(fabric.switch_count))
    for a, port_a, b, port_b in fabric.links.tolist():
        if not {a, b, (a, port_a), (b, port_b)} & set(parts):
            graph.add_edge(a, b)
    return graph


@given(drains())
def test_a_part_is_accepted_unless_it_cuts_hosts_off(case):
    fabric, parts = case
    done, accepted = drained(fabric, *parts), []
    with_hosts = set(fabric.host_switch.tolist())
    for part, found in zip(parts, done.parts, strict=True):
        reached = nx.node_connected_component(graph_without(fabric, [*accepted, part]), 0)
        assert found.is_drained == (with_hosts <= reached and part not in with_hosts)
        if found.is_drained:
            accepted.append(part)

    wanted = graph_without(fabric, accepted)
    in_use = nx.node_connected_component(wanted, 0)
    graph = graph_of(done.fabric)
    assert set(np.flatnonzero(~done.is_dead_end)) == in_use
    assert nx.is_connected(graph)
    assert nx.utils.edges_equal(graph.subgraph(in_use).edges(), wanted.subgraph(in_use).edges())
    assert len(graph.edges) == len(wanted.subgraph(in_use).edges) + done.is_dead_end.sum()
    assert dead_ends(done.fabric)[done.is_dead_end].all()


@given(drains(), st.randoms(use_true_random=False))
def test_the_kept_links_do_not_depend_on_the_numbering(case, random):
    fabric, parts = case
    order = np.array(random.sample(range(fabric.switch_count), fabric.switch_count))
    number = np.argsort(order)
    hosts = np.argsort(number[fabric.host_switch], kind="stable")
    links = fabric.links[::-1].copy()
    links[:, ::2] = number[links[:, ::2]]
    shuffled = replace(
        fabric,
        switch_names=tuple(fabric.switch_names[switch] for switch in order),
        switch_addresses=fabric.switch_addresses[order],
        links=links,
        host_switch=number[fabric.host_switch][hosts],
        host_port=fabric.host_port[hosts],
    )
    done = drained(fabric, *parts)
    again = drain(shuffled, [found.part for found in done.parts])
    assert links_of(again.fabric) == links_of(done.fabric)


@given(drains())
def test_a_drained_fabric_remembers_the_whole_one(case):
    fabric, parts = case
    result = drained(fabric, *parts).fabric
    for copy in (result, fabric_of(fabric_record(result)), pickle.loads(pickle.dumps(result))):
        assert copy.cabling_digest == result.cabling_digest
        assert whole_of(copy).cabling_digest == fabric.cabling_digest
    assert links_of(whole_of(result.without_switch(1))) == links_of(fabric.without_switch(1))


@given(fabrics(most_hosts=1))
def test_no_way_between_hosts_passes_a_dead_end(fabric):
    graph, is_dead_end = nx.Graph(graph_of(fabric)), dead_ends(fabric)
    for target in fabric.edge_switches[1:].tolist():
        for path in nx.all_simple_paths(graph, 0, target):
            assert not is_dead_end[path].any()


def test_without_parts_the_fabric_is_the_same_object():
    fabric = load_fabric(TREE)
    assert drain(fabric, []).fabric is fabric
    assert drained(fabric, 0).fabric is fabric


def test_a_switch_hangs_on_a_cable_that_is_not_listed():
    fabric = load_fabric(TREE)
    assert drained(fabric, 3).fabric.neighbours[3] == ((1, 0),)
    assert drained(fabric, 3, (0, 3)).fabric.neighbours[3] == ((2, 1),)


def test_aggregation_nodes_go_with_their_switch():
    done = drained(with_sharp(load_fabric(TREE)), 3)
    assert done.parts[0].is_drained and done.fabric.host_count == done.whole.host_count


def test_a_refusal_names_the_place_and_the_hosts_and_the_rest_holds():
    done = drained(load_fabric(TREE), (1, 3), 4, 2, (0, 1), (0, 3))
    assert [found.is_drained for found in done.parts] == [True, False, False, False, True]
    assert "line 3: draining S2 would cut off 2 hosts (H2_0, H2_1)" in done.parts[2].refusal
    assert "line 4: draining port 1 of S0 would cut off 1 host (H0_0)" in done.parts[3].refusal
    with pytest.raises(InputError, match=r"line 2: draining S4 .* \(H1_0, H1_1\).* back in use"):
        done.check()


def test_what_has_been_pulled_is_absent_and_not_refused():
    done = drain(load_fabric(TREE), [DrainedPart("S9", None, ""), DrainedPart("S3", 30, "")])
    done.check()
    assert [(found.is_absent, found.switch) for found in done.parts] == [(True, None), (True, 3)]
