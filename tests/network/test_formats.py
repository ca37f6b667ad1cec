"""Every kind of fabric file gives the fabric that it holds, or a refusal."""

import random
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from optnet import InputError, load_fabric
from optnet.network.formats.anynet import write_anynet
from optnet.network.formats.by_networkx import write_graphml
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.formats.slurm import write_topology_conf

CASES = Path(__file__).parents[1] / "data" / "fabrics"
ONE_GRAPH = [
    "grid-points.edges",
    "both-ways.edges",
    "counts-first.edges",
    "neighbours.adjlist",
    "matrix.txt",
    "servers.graphml",
    "routers.anynet",
]
ONE_SUBNET = ["iblinkinfo.txt", "iblinkinfo-lines.txt", "opensm-subnet.lst"]


def sizes(fabric):
    return fabric.switch_count, fabric.host_count, len(fabric.links)


def switch_graph(fabric):
    graph = nx.MultiGraph()
    graph.add_nodes_from(
        (switch, {"hosts": int((fabric.host_switch == switch).sum())})
        for switch in range(fabric.switch_count)
    )
    graph.add_edges_from(fabric.links[:, [0, 2]].tolist())
    return graph


def same(one, other):
    return nx.is_isomorphic(switch_graph(one), switch_graph(other), dict.__eq__)


@pytest.mark.parametrize("name", ONE_GRAPH)
def test_one_graph_in_many_kinds_of_file(name, optnet):
    fabric = load_fabric(CASES / name)
    assert sizes(fabric) == (6, 6, 9)
    truth = nx.from_numpy_array(np.loadtxt(CASES / "matrix.txt"), create_using=nx.MultiGraph)
    assert nx.is_isomorphic(switch_graph(fabric), truth)
    assert "6 switches, 6 hosts, 9 links" in optnet("convert", CASES / name, "a.net").err


@pytest.mark.parametrize("name", ONE_SUBNET)
def test_one_subnet_as_three_tools_print_it(name):
    fabric = load_fabric(CASES / name)
    assert sizes(fabric) == (6, 6, 9)
    names = np.array(fabric.switch_names)
    cables = {(names[a], int(p), names[b], int(q)) for a, p, b, q in fabric.links}
    cables |= {(b, q, a, p) for a, p, b, q in cables}
    assert {("S5", 2, "S4", 3), ("S2", 4, "S1", 5), ("S2", 2, "S0", 3)} <= cables
    assert same(fabric, load_fabric(CASES / ONE_SUBNET[0]))


def test_slurm_and_a_dump_without_tabs():
    assert sizes(load_fabric(CASES / "topology.conf")) == (4, 6, 4)
    assert sizes(load_fabric(CASES / "tabs-dropped.topo")) == (16, 16, 32)


def test_opensm_tables_are_checked_on_its_subnet_list(optnet):
    found = optnet("verify", CASES / "opensm-subnet.lst", "--lfts", CASES / "opensm.fdbs", "--json")
    assert (found.json["unrouted_pairs"], found.json["stretch"]) == (0, 1)


def test_a_repeated_guid_is_refused_with_both_lines():
    with pytest.raises(InputError, match=r"line \d+: the GUID .*line \d+"):
        load_fabric(CASES / "repeated-port-guid.topo")


def test_doubt_is_refused_until_the_format_is_given(optnet):
    Path("weights.txt").write_text("0 2 1\n2 0 1\n1 1 0\n")
    assert optnet("convert", "weights.txt", "a.net").refused("line 1", "--format matrix")
    assert "4 links" in optnet("convert", "weights.txt", "a.net", "--format", "matrix").err
    assert optnet("convert", "weights.txt", "b.net", "--format", "matrx").refused("matrix")
    assert sizes(load_fabric("matrix:weights.txt")) == (3, 3, 4)


def test_bytes_that_are_not_utf8_are_named(tmp_path):
    (tmp_path / "f").write_bytes("a b\nb köln\n".encode("latin-1"))
    with pytest.raises(InputError, match=r"line 2.*UTF-8"):
        load_fabric(tmp_path / "f")


def matrix_writer(delimiter):
    return lambda graph, path: np.savetxt(path, nx.to_numpy_array(graph), "%d", delimiter)


def weighted(graph, path):
    graph = graph.copy()
    nx.set_edge_attributes(graph, 1.5, "weight")
    nx.write_weighted_edgelist(graph, path)


NETWORKX_WRITERS = {
    "edgelist": lambda graph, path: nx.write_edgelist(graph, path, data=False),
    "edgelist with data": nx.write_edgelist,
    "weighted": weighted,
    "both ways": lambda graph, path: nx.write_edgelist(graph.to_directed(), path, data=False),
    "adjlist": nx.write_adjlist,
    "multiline": nx.write_multiline_adjlist,
    "gml": nx.write_gml,
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "pajek": nx.write_pajek,
    "graph6": nx.write_graph6,
    "sparse6": nx.write_sparse6,
    "text": nx.write_network_text,
    "matrix": matrix_writer(" "),
    "csv matrix": matrix_writer(","),
}
ALWAYS_READ = ("gml", "graphml", "gexf", "edgelist with data", "both ways")


@pytest.mark.parametrize("writer", NETWORKX_WRITERS)
@given(
    size=st.integers(2, 9),
    extra=st.integers(0, 12),
    seed=st.integers(0, 999),
    first=st.sampled_from([0, 1, "s"]),
)
@example(size=3, extra=9, seed=0, first=0)
@example(size=2, extra=0, seed=0, first=0)
def test_what_networkx_writes_is_the_same_graph_or_refused(
    writer, size, extra, seed, first, tmp_path
):
    graph = nx.random_labeled_tree(size, seed=seed)
    missing = list(nx.non_edges(graph))
    graph.add_edges_from(random.Random(seed).sample(missing, min(extra, len(missing))))
    graph = nx.relabel_nodes(graph, lambda n: f"s{n}" if first == "s" else n + first)
    NETWORKX_WRITERS[writer](graph, tmp_path / "graph")
    try:
        fabric = load_fabric(tmp_path / "graph")
    except InputError:
        assert writer not in ALWAYS_READ or size < 4
    else:
        assert nx.is_isomorphic(switch_graph(fabric), nx.MultiGraph(graph))
        assert fabric.host_count == size


@given(
    st.builds(
        "irregular:switches=7,links={},hosts={},seed={}".format,
        st.integers(6, 15),
        st.integers(1, 3),
        st.integers(0, 99),
    )
    | st.builds(
        "leafspine:leaves={},spines={},parallel={},hosts=2".format, *[st.integers(1, 3)] * 3
    )
    | st.just("fattree:k=2,n=3")
)
def test_what_we_write_is_the_same_fabric_or_refused(tmp_path, spec):
    fabric = load_fabric(spec)
    assert same(load_fabric(fabric.to_networkx()), fabric)
    anynet = lambda fabric, path: write_anynet(fabric, path, [3] * 2 * len(fabric.links))  # noqa: E731
    for write in (write_net_file, write_graphml, anynet, write_topology_conf):
        try:
            write(fabric, tmp_path / "fabric")
        except InputError:
            assert write is (write_topology_conf if "irregular" in spec else anynet)
        else:
            assert same(load_fabric(tmp_path / "fabric"), fabric)


@pytest.mark.parametrize("name", [*ONE_GRAPH, *ONE_SUBNET, "topology.conf", "tabs-dropped.topo"])
def test_a_damaged_file_is_a_fabric_or_an_input_error(name, tmp_path):
    rng, whole, refused = random.Random(name), (CASES / name).read_text(), 0
    pieces = [
        "",
        "\n",
        " ",
        "0",
        "-1",
        "9" * 30,
        "[",
        "]",
        '"',
        "=",
        ",",
        ":",
        "nan",
        "1e999",
        "²",
        "\\",
        "0x",
    ]
    for _ in range(150):
        text = whole
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(text) + 1)
            other = rng.choice([*pieces, *rng.sample(whole.splitlines(True), 2)])
            text = text[:start] + other + text[start + rng.choice([0, 1, 3, 40]) :]
        (tmp_path / "f").write_text(text)
        refused += 1
        with suppress(InputError):
            assert nx.is_connected(switch_graph(load_fabric(tmp_path / "f")))
            refused -= 1
    assert refused > 10
