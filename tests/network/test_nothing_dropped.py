"""A reader understands what a file says, or refuses it. It drops and invents nothing."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from optnet import InputError, load_fabric, run_campaign
from optnet.designs.archive import load_design
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.formats.slurm import write_topology_conf
from optnet.problems.cabling.floor import fixed_links, read_positions
from optnet.traffic.allocations import read_jobs
from optnet.traffic.compute_nodes import ComputeNodes
from tests.opensm.running import needs_opensm
from tests.subnet import Subnet
from tests.support import ROOT

TREE = "SwitchName=top Switches=r[1-2]\nSwitchName=r1 Nodes=cn[1-4]\nSwitchName=r2 Nodes=cn[5-8]\n"
YAML = """- topology: hall
  tree:
    switches:
      - switch: top
        children: r[1-2]
      - switch: r1
        nodes: cn[1-4]
      - switch: r2
        nodes: cn[5-8]
"""
WITH_A_ROUTER = """Switch 8 "left"
[1] "cn1"[1]
[2] "cn2"[1]
[3] "gateway"[1]

Ca 1 "cn1"
[1] "left"[1]

Ca 1 "cn2"
[1] "left"[2]

Rt 1 "gateway"
[1] "left"[3]
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="file.txt"):
    Path(name).write_text(text)
    return Path(name)


def fabric_in(text):
    return load_fabric(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        YAML.replace("cn[1-4]", "cn1 cn2\tcn[3-4]").replace("\t", "  "),
        YAML.replace("r[1-2]", "r1, r2"),
        YAML.replace("cn[5-8]", "|\n          cn[5-6]\n          cn[7-8]"),
        *(
            YAML.replace("r[1-2]", f"r[1-2]\n        nodes: {no}")
            for no in ("null", "~", "NULL", "")
        ),
        YAML.replace("cn[1-4]", "cn[1-4]\n        children: null"),
        YAML.replace("- topology: hall", "- cluster_default: null\n  topology: hall"),
        YAML.replace("- topology: hall\n ", "-") + "  topology: hall\n",
        TREE.replace("cn[1-4]", '"cn1 cn2 cn[3-4]"'),
        TREE.replace("top", "top Level=1 LinkSpeed=1 Nodes=cn[1-8]"),
        TREE.replace("r1", "r1 Level=0 Switches=(null)"),
    ],
)
def test_one_tree_as_slurm_and_its_tools_write_it(text):
    ours, plain = fabric_in(text), fabric_in(TREE)
    assert (ours.host_names, ours.cabling_digest) == (plain.host_names, plain.cabling_digest)


def test_a_quoted_null_is_a_name():
    assert "null" in fabric_in(YAML.replace("cn[1-4]", "'null'")).host_names


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (YAML + "        nodes: cn9\n", "twice"),
        (YAML + "  cluster-default: true\n", "cluster-default"),
        (YAML.replace("switch: top", "switch: null"), "switch: Field required"),
    ],
)
def test_yaml_that_would_lose_something_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        fabric_in(text)


@pytest.mark.parametrize("order", [1, -1])
def test_an_uneven_tree_is_written_as_it_was_read(order):
    lines = [
        "SwitchName=top Switches=pod,spare",
        "SwitchName=pod Switches=rack",
        "SwitchName=rack Nodes=cn1,cn2",
        "SwitchName=spare Nodes=cn3,cn4",
    ]
    write_topology_conf(fabric_in("\n".join(lines[::order])), Path("out.conf"))
    written = Path("out.conf").read_text().replace("spare,pod", "pod,spare")
    assert sorted(written.splitlines()) == sorted(lines)


def computing(fabric):
    return sorted(np.array(fabric.host_names)[fabric.computes])


def test_a_router_runs_no_jobs_unless_it_is_listed():
    fabric = fabric_in(WITH_A_ROUTER)
    assert fabric.host_count == 3 and computing(fabric) == ["cn1", "cn2"]
    assert computing(ComputeNodes(io="cn2").applied_to(fabric)) == ["cn1"]
    assert computing(ComputeNodes("cn1,gateway").applied_to(fabric)) == ["cn1", "gateway"]
    write_net_file(fabric, Path("again.net"))
    assert computing(load_fabric("again.net")) == ["cn1", "cn2"]


@needs_opensm
@pytest.mark.slow
def test_a_router_is_known_in_the_dumps_of_the_real_tools(tmp_path):
    with Subnet(saved(WITH_A_ROUTER).resolve(), tmp_path) as subnet:
        subnet.route_once("-Q")
        dumps = [subnet.run("ibnetdiscover"), subnet.run("ibnetdiscover", "-p")]
        dumps += [subnet.run("iblinkinfo"), Path("opensm-subnet.lst").read_text()]
    for dump in dumps:
        assert computing(fabric_in(dump)) == ["cn1", "cn2"], dump


def ns3(host_rate, uplink_rate, delay="1000ns"):
    links = [f"{host} {2 + host} {host_rate} 5ns 0" for host in (0, 1)]
    links += [f"{leaf} 4 {uplink_rate} {delay} 0" for leaf in (2, 3)]
    return fabric_in("\n".join(["5 3 4", "2 3 4", *links]))


@pytest.mark.parametrize(
    ("host", "uplink", "ratio"),
    [
        ("400Gbps", "3200Gbps", 8),
        ("400Gbps", "3.2Tbps", 8),
        ("1000Mbps", "56Gb/s", 56),
        ("100Gbps", "50GBps", 4),
        ("333Gbps", "333Gbps", 1),
    ],
)
def test_ns3s_rates_need_not_be_infinibands(host, uplink, ratio):
    fabric = ns3(host, uplink)
    write_net_file(fabric, Path("again.net"))
    for one in (fabric, load_fabric("again.net"), load_fabric(fabric.to_networkx())):
        assert one.host_rates == pytest.approx([1 / ratio] * 2)


def test_a_rate_that_cannot_be_kept_is_refused():
    with pytest.raises(InputError, match=r"line 5.*333 Gb/s.*320Gbps"):
        ns3("100Gbps", "333Gbps")


@pytest.mark.parametrize("delay", ["250ns", "0.25us", "0.00025ms", "2.5e-7"])
def test_ns3s_delays_are_kept(delay):
    assert ns3("100Gbps", "100Gbps", delay).channel_delays["ns"] == pytest.approx([250] * 4)


@pytest.mark.parametrize(
    ("name", "known", "unknown"),
    [("opensm-subnet.lst", "SPD=2.5", "SPD=400"), ("iblinkinfo.txt", "2.5 Gbps", "undefined (9)")],
)
def test_an_unknown_speed_is_not_taken_for_the_usual_one(name, known, unknown):
    text = (ROOT / "tests/data/fabrics" / name).read_text()
    with pytest.raises(InputError, match="cannot read the link speed"):
        fabric_in(text.replace(known, unknown, 1))


@pytest.mark.parametrize(
    "text",
    [
        "source,target,length\na,b,2.5\nb,c,10\n",
        "source;target;Length (cm);note\na;b;250,0;short\nb;c;1000;\n",
        "length,target,source\n2.5,b,a\n10,c,b\n",
        "source,target,length,vendor\na,b,2.5,one\nb,c,10,other\n",
        "source target delay (us)\na b 0.0125\nb c 0.05\n",
        "from,to,latency\na,b,12.5ns\nb,a,12.5ns\nb,c,50ns\nc,b,50ns\n",
        "a b {'length': 2.5}\nb c {'length': 10, 'colour': 'red'}\n",
    ],
)
def test_an_edge_list_gives_delays(text):
    assert sorted(fabric_in(text).channel_delays["ns"]) == pytest.approx([12.5, 12.5, 50, 50])


def test_an_edge_list_gives_rates_and_parallel_cables():
    fabric = fabric_in("source,target,cables,speed\na,b,2,4xHDR\nb,c,1,50 Gb/s\n")
    assert sorted(fabric.channel_rates) == [0.25, 0.25, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("source,target,length\na,b,far\n", "line 2: length"),
        ("source,target,length\na,b,1\nb,a,2\n", "other figures"),
        ("source,target,state\na,b,down\n", "line 2: links have no state"),
        ("source;target;length\na;b;2,5\nb;c;1.500\n", "could mean two things"),
    ],
)
def test_an_edge_list_in_doubt_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        fabric_in(text)


def running_in(text):
    return sorted(read_jobs(saved(text, "jobs.txt"), fabric_in(TREE)).hosts)


def as_json(*states):
    jobs = [{"job_id": n, "job_state": one, "nodes": "cn[1-2]"} for n, one in enumerate(states, 1)]
    return json.dumps({"jobs": jobs})


@pytest.mark.parametrize(
    "text",
    [
        as_json(["Running"], ["PENDING", "EXPEDITING"]),
        as_json(["RUNNING", "A_NEW_FLAG"], "completed"),
        as_json("R", ["SUSPENDED"]),
        "JOBID STATE NODELIST\n1 RUNNING cn[1-2]\n2 EXPEDITING cn[3-4]\n3 COMPLETI cn[5-6]\n",
        "JobID State NodeList\n1 RUNNI+ cn[1-2]\n2 COMPL+ cn[3-4]\n",
        "1|RUNNING|cn[1-2]\n2|COMPLETED|cn[3-4]\n3|CANCELLED by 5|cn[5-6]\n",
        "1 main lmp ann R 1:00 2 cn[1-2]\n2 main lmp bo CG 2:00 2 cn[3-4]\n",
        "job,host,State (short)\n1,cn1,R\n1,cn2,R\n2,cn3,S\n2,cn4,S\n",
    ],
)
def test_only_running_jobs_count(text):
    assert running_in(text) == ["1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (as_json(["RUNNING"], ["ACTIVE"]), "job 2: 'ACTIVE' is no state"),
        (as_json([]), "job 1: '' is no state"),
        (as_json(["RUNNING"]).replace("nodes", "hosts"), "no 'nodes'"),
        ("JobID State NodeList\n1 R+ cn[1-2]\n", "no state"),
        ("1 RUNNING cn[1-2]\n2 RUNNING cn[3-4]\n3 ACTIVE cn[5-6]\n", "line 3.*in doubt"),
        ("job,host\n1,cn1\n#REF!,cn2\n", "line 3: the job is missing"),
        ("job,host,host\n1,cn1,cn2\n", "2 columns are headed 'host'"),
    ],
)
def test_a_job_in_doubt_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        running_in(text)


@pytest.mark.parametrize("heading", ["y pos", "y (m)", "row", "", "x"])
def test_a_misnamed_axis_is_refused(heading):
    with pytest.raises(InputError, match="column"):
        read_positions(load_fabric("mesh:2"), saved(f"switch,x,{heading}\nS0,0,-1\nS1,1,10\n"))


def test_other_columns_beside_positions_are_passed_over():
    path = saved(",switch,x,y,rack,note\n0,S0,0,-1,A1,7\n1,S1,1,10,A2,8\n")
    assert read_positions(load_fabric("mesh:2"), path).tolist() == [[0, -1, 0], [1, 10, 0]]


def test_a_misnamed_port_of_a_fixed_link_is_refused():
    fabric = load_fabric("mesh:2")
    with pytest.raises(InputError, match="Name it to_port"):
        fixed_links(fabric, fabric.channels.at >= 0, saved("switch,port,to,far port\nS0,2,S1,2\n"))


def test_simais_workload_is_named(optnet):
    saved("HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 4 ep: 1\n1\na -1 1 NONE 0\n")
    outcome = optnet("simulate", "torus:4", "--routing", "dor", "--traffic", "file.txt")
    assert outcome.refused("SimAI", "training")


def recabled(**keys):
    problem = {"kind": "cabling", "effort": 0.01, **keys}
    objective = {"name": "mean-distance"}
    tables = {"problem": problem, "search": {"evaluations": 2}, "objective": [objective]}
    return run_campaign(tables, out="run", jobs=1)


@pytest.mark.slow
def test_positions_give_a_cabling_and_its_baselines_their_delays():
    saved("switch,x\n" + "".join(f"S{n},{n * n}\n" for n in range(8)), "room.csv")
    result = recabled(fabric="mesh:4x2", positions="room.csv")
    designs = [
        result.design,
        *(load_design(path.parent) for path in Path("run").glob("baselines/**/best.npz")),
    ]
    assert len(designs) > 1
    for design in designs:
        channels = design.fabric.channels
        metres = abs(channels.source**2 - channels.target**2)
        assert design.fabric.channel_delays["ns"] == pytest.approx(5 * metres)


@pytest.mark.slow
def test_a_new_cable_is_no_faster_than_the_given_ones():
    graph = nx.circular_ladder_graph(8)
    nx.set_edge_attributes(graph, 200, "delay")
    nx.write_graphml(graph, "given.graphml")
    fabric = recabled(fabric="given.graphml").design.fabric
    assert fabric.cabling_digest != load_fabric("given.graphml").cabling_digest
    assert set(fabric.channel_delays["ns"]) == {200}
