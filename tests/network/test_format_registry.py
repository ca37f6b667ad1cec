"""The registry of fabric formats: what holds for every format, and how one is added."""

import sys
from pathlib import Path

import networkx as nx
import pytest

from optnet import load_fabric
from optnet.network.formats.description import FabricFormat, FabricWriter
from optnet.network.formats.registry import FORMATS, format_named, writers_by_suffix
from optnet.network.graphs import fabric_from_networkx
from tests.support import graph_of

TREE = "leafspine:leaves=3,spines=2,hosts=2"


def read_dimacs(file):
    links = [line.split()[1:] for _, line in file.lines() if line.startswith("e ")]
    return fabric_from_networkx(str(file.path), nx.MultiGraph(links))


def write_dimacs(fabric, path):
    links = [f"e {a + 1} {b + 1}\n" for a, _, b, _ in fabric.links]
    path.write_text("".join([f"p edge {fabric.switch_count} {len(links)}\n", *links]))


DIMACS = FabricFormat(
    "a DIMACS graph", read_dimacs, r"(?m)^p edge ", writer=FabricWriter(write_dimacs, (".col",))
)


def test_a_format_needs_only_its_module_and_its_line(optnet, monkeypatch):
    monkeypatch.setitem(sys.modules, "optnet.network.formats.dimacs", sys.modules[__name__])
    monkeypatch.setitem(FORMATS, "dimacs", "dimacs:DIMACS")
    listed = optnet("list", "--json").json
    assert "dimacs" in listed["formats"] and ".col" in listed["convert_writes"]
    assert optnet("convert", "torus:3x4", "t.xyz").refused(".col")
    assert optnet("convert", "torus:3x4", "t.col").status == 0
    for source in ("t.col", "dimacs:t.col"):
        fabric = load_fabric(source)
        assert nx.is_isomorphic(graph_of(fabric), nx.grid_2d_graph(3, 4, periodic=True))
        assert "Read t.col as a DIMACS graph: 12 switches, 12 hosts, 24 links." in fabric.notes


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_recognised_in_one_way(name):
    described = format_named(name)
    assert bool(described.sign) != bool(described.resembles)


@pytest.mark.parametrize("suffix", writers_by_suffix())
def test_what_convert_writes_is_recognised_and_keeps_what_it_promises(optnet, suffix):
    writer, path = writers_by_suffix()[suffix], Path(f"tree{suffix}")
    delayed = optnet("convert", TREE, path, "--link-delay", 7)
    if not writer.holds_delays:
        assert delayed.refused("holds no delays")
        assert optnet("convert", TREE, path).status == 0
    fabric = load_fabric(path)
    assert nx.is_isomorphic(graph_of(fabric), nx.complete_bipartite_graph(3, 2))
    assert fabric.host_count == 6
    delays = fabric.channel_delays["ns"] + fabric.channel_delays["cycles"]
    assert set(delays) == ({7} if writer.holds_delays else {0})
