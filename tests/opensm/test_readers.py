import numpy as np
import pytest
from hypothesis import given

from optnet import InputError, load_fabric
from optnet.network.formats.by_networkx import write_graphml
from optnet.network.formats.ibnetdiscover import write_net_file
from tests.support import ROOT, fabrics, shared

UNTIDY = (ROOT / "tests/data/untidy.topo").read_text()
PORT_LINES = """\
DR path slid 0; dlid 0; 0 -> new Channel Adapter {00000000000000b0} portnum 1 lid 0-0 ""
CA     7  1 0x00000000000000b1 4x QDR - SW     2  1 0x00000000000000a1 ( 'it's - a node' - 'sw' )
CA     8  2 0x00000000000000c2 4x FDR10 - SW     2  2 0x00000000000000a1 ( '' - 'sw' )
SW     2  3 0x00000000000000a1 4x ???                                    'sw'
SW     2  2 0x00000000000000a1 4x FDR10 - CA     8  2 0x00000000000000c2 ( 'sw' - '' )
SW     2  1 0x00000000000000a1 4x QDR - CA     7  1 0x00000000000000b1 ( 'sw' - 'it's - a node' )
"""


def load(tmp_path, content):
    (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_fabric(tmp_path / "f")


@pytest.mark.parametrize(
    "saved", [UNTIDY, "\ufeff" + UNTIDY.replace("\n", "\r\n"), UNTIDY.replace("\n", " \n  ")]
)
def test_records_with_all_their_quirks(tmp_path, saved):
    fabric = load(tmp_path, saved)
    assert fabric.switch_names == ('MF0;core#1: lid 99 "A"=x', "0x00000000000000a2")
    assert fabric.switch_addresses[["node_guid", "lid"]].tolist() == [(0xA1, 2), (0xA2, 3)]
    assert fabric.links.tolist() == [[0, 1, 1, 1], [0, 2, 1, 2]]
    assert fabric.host_port.tolist() == [5, 40, 41, 3]
    assert fabric.host_addresses[["port_guid", "lid", "lmc"]].tolist() == [
        (0xB1, 10, 1), (0xD1, 16, 1), (0xC1, 14, 1), (0xB2, 12, 1),
    ]  # fmt: skip
    assert fabric.computes.tolist() == [True, False, False, True]
    assert len(set(fabric.host_names)) == 4
    assert "mixed speeds" in fabric.notes[0] and "to itself" in fabric.notes[1]


def test_port_lines(tmp_path):
    fabric = load(tmp_path, PORT_LINES)
    assert fabric.host_names == ("it's - a node", "0x00000000000000c2")
    assert fabric.host_addresses[["port_guid", "port", "lid"]].tolist() == [
        (0xB1, 1, 7),
        (0xC2, 2, 8),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (UNTIDY.partition("rtguid")[0], "line 16: a cable leads to 'R-00000000000000d0'.*cut off"),
        (UNTIDY.replace('a2"[2] ', 'a2"[7] ', 1), "line 12: port 7 .* does not lead back"),
        (UNTIDY + UNTIDY, "described twice"),
        (UNTIDY[: UNTIDY.rindex('a1"[40]')], "line 38: cannot read this port"),
        (PORT_LINES[:-40], "line 6: cannot read this port line"),
        (UNTIDY.encode("utf-16"), "not UTF-8"),
        ("", "holds no fabric"),
        ("ibpanic: [1] main: could not open port\n", "line 1: expected two switch names"),
        ("a b\nb c\nx y\n", "line 3: the fabric is disconnected.*'x'"),
        ("a,b\n#N/A,b\n", "line 2: '#N/A' is a spreadsheet's error"),
        ("a,b\nb,#REF!\n", "line 2: '#REF!' is a spreadsheet's error"),
        ("<graphml><graph>", "not valid GraphML"),
    ],
)
def test_bad_files_name_their_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "a b\nb c\nb c\n",
        "# links\na\tb {}\n\nb  c {'w': 1}\nb c # twice\n",
        "My cluster\n\nSource;Target\r\na;b\r\n;\r\nb;c\r\nb;c\r\n",
        '\ufefffrom,to,weight\n"a", "b",1\nb,c,2.5\nb,c,1\n',
    ],
)
def test_edge_lists_as_people_save_them(tmp_path, content):
    fabric = load(tmp_path, content)
    assert fabric.switch_names == ("a", "b", "c")
    assert fabric.links.tolist() == [[0, 2, 1, 2], [1, 3, 2, 2], [1, 4, 2, 3]]
    assert fabric.host_count == 3


def test_graphml_from_networkx(tmp_path):
    import networkx as nx

    graph = nx.path_graph(3).to_directed()
    graph.nodes[0]["hosts"], graph.nodes[1]["hosts"] = 3, 0
    nx.write_graphml(graph, tmp_path / "g")
    fabric = load_fabric(tmp_path / "g")
    assert (fabric.host_switch.tolist(), len(fabric.links)) == ([0, 0, 0, 2], 2)


@pytest.mark.parametrize("write", [write_net_file, write_graphml])
@given(fabric=fabrics())
def test_writers_keep_cables_and_addresses(tmp_path, write, fabric):
    write(fabric, tmp_path / "f")
    copy = load_fabric(tmp_path / "f")
    for mine, its in zip(fabric.channels, copy.channels, strict=True):
        assert np.array_equal(mine, its)
    assert (copy.switch_names, copy.host_names) == (fabric.switch_names, fabric.host_names)
    fields = ["port_guid", "lid", "lmc"]
    assert copy.host_addresses[fields].tolist() == fabric.host_addresses[fields].tolist()


@pytest.mark.parametrize(
    ("name", "switches", "hosts"),
    [
        ("hwloc_avakas.ports", 25, 281),
        ("topograph_example.topo", 40, 542),
        ("ibtopotool_1.topo", 2, 5),
    ],
)
def test_real_dumps(name, switches, hosts):
    fabric = load_fabric(shared(f"fabrics/real/{name}"))
    assert (fabric.switch_count, fabric.computes.sum()) == (switches, hosts)
