"""Job lists, traffic and graphs as other tools write them: the stored cases, and twins of them."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, load_fabric
from optnet.network.nodes import nodes_of
from optnet.traffic.allocations import read_jobs
from optnet.traffic.workload import Workload
from optnet.workflows.allocate import jobs as streams
from tests.support import CASES, fabrics, graph_of

TREE = (
    "SwitchName=l1 Nodes=n[01-04]\nSwitchName=l2 Nodes=n[05-08]\nSwitchName=top Switches=l[1-2]\n"
)
SIX, TWO = "n[01-03,05-07]", "n[04,08]"
SQUEUE = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n"


def saved(folder, text, name="file.txt"):
    (folder / name).write_text(text)
    return folder / name


def sizes_in(path):
    found = read_jobs(path, load_fabric(saved(path.parent, TREE, "topology.conf")))
    return {job: len(hosts) for job, hosts in found.hosts.items()}, found.notes


def as_json(*jobs):
    return json.dumps({"meta": {}, "jobs": jobs, "errors": [], "warnings": []}, indent=2)


@pytest.mark.parametrize("name", ["blank-in-name.txt", "bar-in-field.txt", "off-the-fabric.txt"])
def test_the_stored_job_lists(optnet, name):
    jobs, fabric = CASES / f"jobs/{name}", CASES / "jobs/topology.conf"
    outcome = optnet("route", fabric, "--allocations", jobs, "--out", "o", "--time", 1, "--json")
    assert outcome.json["job_shift"] == pytest.approx(2.8, abs=0.05)
    assert ("left out: 7003" in outcome.err) == (name == "off-the-fabric.txt")


@pytest.mark.parametrize(
    "text",
    [
        f"{SQUEUE}1 main wing run 2 u R 1:00 6 {SIX}\n2 main a|b u R 1:00 2 {TWO}\n"
        "3 main x u PD 0:00 2 (ReqNodeNotAvail, Reserved for maintenance)\n",
        f"JobID JobName Account State NodeList\n----- --- --- --- ---\n"
        f"1 wing run acc RUNNING {SIX}\n"
        f"1.0 step acc RUNNING {SIX}\n2 mesh RUNNING {TWO}\n3 x acc CANCELLED+ None assigned\n",
        f"JobID|JobName|NodeList|State|\n1|a|b|{SIX}|RUNNING|\n2||{TWO}|RUNNING|\n"
        f"3|c|{TWO}|CANCELLED by 5|\n",
        "job,host,State\n"
        + "".join(f"1,n0{n},running\n" for n in (1, 2, 3, 5, 6, 7))
        + "2,n04,R\n2,n08,R\n3,n01,COMPLETED\n3,n02,COMPLETED\n",
        as_json(
            {"job_id": 1, "name": "a | b", "job_state": ["RUNNING"], "nodes": SIX},
            {"job_id": 2, "job_state": "RUNNING", "nodes": TWO},
            {"job_id": 3, "job_state": ["PENDING"], "nodes": ""},
        ),
        as_json(
            {
                "job_id": 1,
                "state": {"current": ["RUNNING"]},
                "nodes": SIX,
                "steps": [{"nodes": {}}],
            },
            {"job_id": 2, "state": {"current": "RUNNING"}, "nodes": TWO},
            {"job_id": 3, "state": {"current": ["COMPLETED"]}, "nodes": TWO},
        ),
    ],
)
def test_only_and_all_running_jobs_count(tmp_path, text):
    assert sizes_in(saved(tmp_path, text)) == ({"1": 6, "2": 2}, [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"JOBID NAME ST USER NODELIST\n1 run R PD u {SIX}\n", "line 2.*its st is in doubt"),
        (f"JobID|State|NodeList\n1|RUNING|{SIX}\n", "line 2.*'RUNING' is no state"),
        ("job,host,state\n1,n01,\n", "line 2.*no state"),
        ("1 cpu[1-4]\n", "'cpu1' is no host"),
        (f"1 {SIX}\n2 n[08-09]\n", "line 2.*'n09' is no host"),
        (as_json({"job_id": 1, "nodes": SIX}), "jobs, 0, job_state"),
        (as_json({"job_id": 1})[:-20], "Save Slurm's --json output whole"),
    ],
)
def test_a_job_that_cannot_be_read_is_named(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        sizes_in(saved(tmp_path, text))


def test_a_state_column_counts(tmp_path):
    text = (CASES / "jobs/state-column.csv").read_text()
    assert sizes_in(saved(tmp_path, text)) == ({"2": 2}, [])


def test_logs_with_more_fields_and_sacct_as_json(tmp_path):
    assert [one.size for one in streams.read_jobs(CASES / "jobs/extra-fields.swf", 16, 1)[0]] == [
        2,
        4,
        6,
    ]
    unknown = "1 10 0 100 -1 -1 -1 8 900 -1 1 1 1 1 -1 1 1 1\n"
    assert streams.read_jobs(saved(tmp_path, unknown, "a.swf"), 16, 2)[0] == [("1", 10, 4, 100)]
    ran, waits = (
        {"job_id": n, "state": {"current": [state]}, "allocation_nodes": 3}
        | {"time": {"submission": 50, "elapsed": elapsed}}
        for n, state, elapsed in ((7, "COMPLETED", 90), (8, "PENDING", 0))
    )
    jobs, (note,) = streams.read_jobs(saved(tmp_path, as_json(ran, waits)), 16, 1, 2)
    assert jobs == [("7", 50, 6, 90)] and "1 job with no running time" in note


def test_all_methods_are_measured_over_one_window(optnet):
    jobs = CASES / "jobs/three.csv"
    methods = optnet("allocate", "torus:4x4", "--workload", jobs, "--json").json["methods"].values()
    prompt, late = (
        [m["utilisation"] for m in methods if bool(m["waiting_time"]) == w] for w in (0, 1)
    )
    assert set(prompt) == {15 / 16} and set(late) == {10 / 16}


def flows_in(path):
    flows = Workload(str(path)).matrix_on(load_fabric("switch:8"), 64)
    return sorted(
        zip(flows.source.tolist(), flows.destination.tolist(), flows.weight.tolist(), strict=True)
    )


def test_a_blank_diagonal_is_no_corner(tmp_path):
    flows = flows_in(CASES / "traffic/blank-diagonal.csv")
    assert len(flows) == 12 and flows[0] == (0, 1, 5) and flows[-1] == (3, 2, 2)
    assert flows_in(saved(tmp_path, ";0;1\n0;;7\n1;2;\n")) == [(0, 1, 7), (1, 0, 2)]
    assert flows_in(saved(tmp_path, ",source,destination\n0,3,4\n1,4,3\n")) == [
        (3, 4, 1),
        (4, 3, 1),
    ]
    two_lines = 'source,destination,weight,note\n0,1,2,"a long,\nlong note"\n1,0,3,\n'
    assert flows_in(saved(tmp_path, two_lines)) == [(0, 1, 2), (1, 0, 3)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (",1,2\n1,,1\n2,1,\n", "line 1.*blank diagonal"),
        ('source;destination;note\n0;1;"5 inch\n1;2;3 inch"\n2;3;c\n', "line 2.*quote"),
        ('source,destination\n0,1\n"1,2\n2,3\n', "line 3.*quote"),
        ("traffic/open-quote.csv", "line 2.*quote"),
        ("traffic/unnamed-column.csv", "line 2.*column 3 has no heading.*weight"),
        ("source,,destination,flits\n0,9,1,8\n", "column 2 has no heading"),
    ],
)
def test_traffic_that_could_be_misread_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        flows_in(CASES / text if text.endswith(".csv") else saved(tmp_path, text))


def test_an_open_quote_among_jobs_is_refused(optnet):
    jobs = CASES / "jobs/open-quote.csv"
    assert optnet("allocate", "torus:4x4", "--workload", jobs).refused("line 2", "quote")


def test_cpsat_proves_five_ranks_onto_one_switch(optnet):
    fabric, traffic = (
        CASES / "fabrics/for-five-ranks.topo",
        CASES / "traffic/five-ranks.csv",
    )
    flags = "--ranks-per-host", 2, "--driver", "cpsat", "--routing", "lash", "--out", "o", "--json"
    found = optnet("place", fabric, "--traffic", traffic, *flags).json
    assert (found["best"]["objectives"]["hop-bytes"], found["status"]) == (0, "optimal")


@pytest.mark.parametrize(("name", "counts"), [("metis.graph", (6, 6, 9)), ("ns3.txt", (3, 4, 2))])
def test_the_stored_graphs(name, counts):
    fabric = load_fabric(CASES / f"fabrics/{name}")
    assert (fabric.switch_count, fabric.host_count, len(fabric.links)) == counts


@pytest.mark.parametrize(
    ("name", "words"), [("htsim.topo", "htsim.*leafspine"), ("fabric.net_dump", r"net_dump.*\.lst")]
)
def test_formats_that_are_not_read_are_named(name, words):
    with pytest.raises(InputError, match=words):
        load_fabric(CASES / f"fabrics/{name}")


@given(fabrics(), st.sampled_from(["", "1", "010", "11"]))
def test_a_metis_graph_is_the_graph_that_was_written(tmp_path_factory, fabric, form):
    graph, code = nx.Graph(graph_of(fabric)), int(form or 0)
    rows = (
        [5] * (code >= 10) + [n for other in graph[one] for n in [other + 1, *[7] * (code % 10)]]
        for one in sorted(graph)
    )
    lines = [
        "% a comment",
        f"{len(graph)} {len(graph.edges)} {form}",
        *(" ".join(map(str, r)) for r in rows),
    ]
    read = load_fabric(saved(tmp_path_factory.mktemp("metis"), "\n".join(lines)))
    assert nx.is_isomorphic(nx.Graph(graph_of(read)), graph)


def test_simais_nvswitches_make_nodes(tmp_path):
    links = [f"{gpu} {4 + gpu // 2} 2880Gbps 0.000025ms 0" for gpu in range(4)]
    links += [f"{gpu} {6 + gpu % 2} 100Gbps 0.0005ms 0" for gpu in range(4)]
    links += ["6 8 400Gbps 0.0005ms 0", "7 8 400Gbps 0.0005ms 0"]
    fabric = load_fabric(saved(tmp_path, "\n".join(["9 2 2 3 10 A100", "4 5 6 7 8", *links])))
    assert (fabric.switch_count, fabric.host_count, nodes_of(fabric).usual_size) == (3, 4, 2)
    assert np.array_equal(fabric.host_rates, [0.25] * 4)


def test_topology_yaml_is_the_same_tree(tmp_path):
    text = """---
- topology: blocks
  block: {blocks: [{block: b1, nodes: "n[01-08]"}]}
- topology: other
  tree: {switches: [{switch: x, nodes: n01}]}
- topology: main
  cluster_default: true
  tree:
    switches:
      - switch: l1
        nodes: n[01-04]  # a comment
      - switch: l2
        nodes: n[05-08]
      - switch: top
        children: l[1-2]
"""
    ours, theirs = (load_fabric(saved(tmp_path, one)) for one in (text, TREE))
    assert (ours.cabling_digest, ours.host_names) == (theirs.cabling_digest, theirs.host_names)
    for wrong, words in (("children", "childs"), ("- switch: l2", " switch: l2")):
        with pytest.raises(InputError, match=r"file\.txt"):
            load_fabric(saved(tmp_path, text.replace(wrong, words)))
    with pytest.raises(InputError, match="no tree"):
        load_fabric(saved(Path(tmp_path), text.partition("- topology: other")[0]))


def test_a_point_among_semicolons_may_group_thousands(tmp_path):
    header = "job;submitted;hosts;duration;remarks\n"
    with pytest.raises(InputError, match=r"line 2.*'1\.000' could mean two things"):
        streams.read_jobs(saved(tmp_path, f"{header}a;0;2;1.000;\n"), 16, 1)
    jobs, _ = streams.read_jobs(saved(tmp_path, f"{header}a;0.5;2;1.250;late\n"), 16, 1)
    assert jobs == [("a", 0.5, 2, 1.25)]


def test_a_blank_diagonal_between_tabs(tmp_path):
    square = saved(tmp_path, "\t5\t1\n2\t\t3\n4\t6\t\n", "square.csv")
    flows = Workload(str(square)).matrix_on(load_fabric("switch:3"), 64)
    assert sorted(flows.weight) == [1, 2, 3, 4, 5, 6] and (flows.source != flows.destination).all()


def test_another_column_of_jobs_is_refused_only_if_it_may_be_their_times(tmp_path):
    jobs, _ = streams.read_jobs(saved(tmp_path, "hosts,duration,user\n2,10,ann\n"), 16, 1)
    assert jobs == [("1", 0, 2, 10)]
    with pytest.raises(InputError, match="unknown column 'submit'"):
        streams.read_jobs(saved(tmp_path, "hosts,duration,submit\n2,10,50\n"), 16, 1)
