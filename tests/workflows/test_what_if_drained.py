"""`optnet what-if --drained`"""

import csv
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from optnet import load_fabric, route_with
from optnet.routing.repair.repairer import PLUGIN_EFFORT, repair
from tests.drains import drained
from tests.support import graph_of, walked_loads

TREE = "leafspine:leaves=4,spines=4,hosts=4"


def what_if(optnet, fabric, lines, *flags):
    Path("drained").write_text(lines)
    return optnet("what-if", fabric, "--drained", "drained", "--jobs", 1, *flags)


def test_the_cost_is_that_of_the_plugins_repair(optnet):
    found = what_if(optnet, TREE, "S4\n", "--json").json
    before = route_with(load_fabric(TREE), "ftree")
    after = before.routed_by(repair(before.tables, drained(before.fabric, 4).fabric, PLUGIN_EFFORT))
    cost = found["drain"]
    assert (cost["parts"], cost["back_in_use"]) == (["S4"], {})
    assert (cost["before"]["slowdown"], cost["before"]["max_load"]) == (1, 12)
    assert cost["after"]["max_load"] == walked_loads(after).max() >= 16
    assert cost["after"]["slowdown"] == found["now"]["slowdown"] > 1
    changed = np.delete(before.tables.ports != after.tables.ports, 4, axis=1)
    assert cost["changed_entries"] == changed.sum()


def test_only_what_is_in_use_can_be_lost(optnet):
    found = what_if(optnet, TREE, "S4\nS5 1\n", "--json").json
    assert len(found["links"]) == 16 - 4 - 1 and len(found["switches"]) == 7
    assert not any("S4" in loss["name"] for loss in found["links"] + found["switches"])


def test_the_cost_comes_first_in_the_terminal_and_on_the_page(optnet):
    ran = what_if(optnet, TREE, "S4\n", "--out", "risks")
    first = ran.out.splitlines()[0]
    assert first.startswith("Draining S4 takes the slowdown of shift from 1 to 1.")
    page = Path(optnet("report", "risks", "--json").json["path"]).read_text()
    assert page.index("Draining S4 takes") < page.index("missed most")
    assert page.index("What the drain costs") < page.index("The cables whose loss")


def test_an_empty_file_changes_nothing(optnet):
    assert what_if(optnet, TREE, "", "--json").json == optnet("what-if", TREE, "--json").json


@pytest.mark.parametrize(
    ("spec", "lines"),
    [
        ("leafspine:leaves=3,spines=2,hosts=2", "S3\n"),
        ("fattree:k=2,n=3", "S4\nS11\n"),
        ("torus:5", "S0 2\n"),
    ],
)
def test_a_drain_gives_way_where_a_failure_would_cut_hosts_off(optnet, spec, lines):
    found = what_if(optnet, spec, lines, "--json", "--out", "risks").json
    fabric = load_fabric(spec)
    for loss in found["switches"]:
        graph = graph_of(fabric)
        graph.remove_node(fabric.switch_names.index(loss["name"]))
        hosts = [np.isin(fabric.host_switch, [*p]).sum() for p in nx.connected_components(graph)]
        assert loss["hosts_cut_off"] == fabric.host_count - max(hosts)
    assert not any(loss["hosts_cut_off"] for loss in found["links"])
    back_in_use = found["drain"]["back_in_use"]
    assert back_in_use and all(set(p) <= {*found["drain"]["parts"]} for p in back_in_use.values())
    with Path("risks/what-if-links.csv").open() as file:
        for row in csv.DictReader(file):
            assert row["back_in_use"] == "; ".join(back_in_use.get(row["name"], []))


@pytest.mark.parametrize(("lines", "words"), [("S0", "cut off 4 hosts"), ("S44", "mean 'S4'?")])
def test_a_drain_that_cannot_be_made_gets_one_message(optnet, lines, words):
    ran = what_if(optnet, TREE, lines, "--out", "risks")
    assert ran.status == 2 and "drained, line 1" in ran.err and words in ran.err
    assert not Path("risks").exists()
