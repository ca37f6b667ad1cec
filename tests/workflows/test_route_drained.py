"""`optnet route --drained`, judged from its files on the whole fabric."""

import csv
from collections import defaultdict
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from optnet import load_design, load_fabric
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.formats.lfts import read_lfts
from tests.opensm.running import discover, join_broadcast, loaded_ports, needs_opensm, running
from tests.opensm.running import switch_id as name_in_ibsim
from tests.support import far_ends
from tests.trees import write_tree

THREE_LEVELS = "fattree:k=3,n=3"
TORUS = "torus:4x4"


@pytest.fixture(autouse=True)
def tree(optnet, unhurried, monkeypatch):
    """Four leaves, and the spines s4 to s7."""
    monkeypatch.setattr("optnet.workflows.route.request.WORK_PER_SECOND", 4e6)
    monkeypatch.setattr("optnet.workflows.route.simulated.MESSAGE_FLITS", (8,))
    return write_tree("tree.topo", 4, 4, 4)


def run_route(optnet, fabric, out, lines=None, *flags):
    if lines is not None:
        Path(f"{out}.drained").write_text(lines)
        flags = "--drained", f"{out}.drained", *flags
    return optnet("route", fabric, "--out", out, "--time", 1, "--jobs", 1, "--json", *flags)


def route(*arguments):
    outcome = run_route(*arguments)
    assert outcome.status == 0, outcome
    return outcome.json


def tables_in(folder, fabric, paths=1):
    """[path, end, switch]"""
    return np.stack(read_lfts(Path(folder, "lfts.dump"), with_lids_for(fabric, paths)).ports)


def ports_in_use(folder, fabric, paths=1):
    """Each (switch, port) by which a route between hosts leaves or enters a switch."""
    used, tables = set(), tables_in(folder, fabric, paths)
    for table, host, switch in product(tables, range(fabric.host_count), fabric.edge_switches):
        while switch != fabric.host_switch[host]:
            near = int(switch), int(table[host, switch])
            used |= {near, far_ends(fabric)[near]}
            switch = far_ends(fabric)[near][0]
    return used


def switches_in_use(folder, fabric):
    return {switch for switch, _ in ports_in_use(folder, fabric)}


def assert_verifies(optnet, spec, folder):
    files = "--lfts", f"{folder}/lfts.dump", "--policy", f"{folder}/qos-policy.conf"
    verified = optnet("verify", spec, *files, "--json")
    assert verified.status == 0 and verified.json["unrouted_pairs"] == 0, verified


@pytest.mark.parametrize(
    "flags",
    [(), ("--goal", "max-load"), ("--minimal",), ("--paths", 2), ("--lanes", 3)],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_no_route_passes_a_drained_part(optnet, tree, flags):
    result = route(optnet, "tree.topo", "run", "s5\ns6 2\n", *flags)
    used = ports_in_use("run", tree, result["paths"])
    assert (6, 2) not in used and {switch for switch, _ in used} == {0, 1, 2, 3, 4, 6, 7}
    assert "Drained, as run.drained says: s5, port 2 of s6." in result["notes"]
    assert_verifies(optnet, "tree.topo", "run")
    assert load_fabric("run/fabric.net").cabling_digest == tree.cabling_digest
    assert load_fabric("run").cabling_digest == tree.cabling_digest
    assert optnet("resume", "run", "--json").json["verdict"] == result["verdict"]
    assert "has changed" not in Path(optnet("report", "run", "--json").json["path"]).read_text()


@pytest.mark.parametrize("flags", [(), ("--minimal",)], ids=str)
def test_a_cable_of_a_torus_is_drained_and_used_again(optnet, flags):
    fabric = load_fabric(TORUS)
    end = tuple(fabric.links[0, :2].tolist())
    route(optnet, TORUS, "before", None, *flags)
    route(optnet, TORUS, "run", f"S{end[0]} {end[1]}", "--from", "before", *flags)
    route(optnet, "run", "after", None, "--from", "run", *flags)
    in_use = [end in ports_in_use(folder, fabric) for folder in ("before", "run", "after")]
    assert in_use == [True, False, True]
    assert_verifies(optnet, TORUS, "run")


def assert_steps_are_safe(fabric, old, new):
    """Replay the stored steps, in each of which every entry may be the old or the new one."""
    tables, steps = tables_in(old, fabric)[0].copy(), defaultdict(list)
    ends = fabric.host_names + fabric.switch_names
    with Path(new, "upload-entries.csv").open() as file:
        for row in csv.DictReader(file):
            place = ends.index(row["destination"]), fabric.switch_names.index(row["switch"])
            steps[int(row["step"])].append((place, int(row["port"])))
    for step in sorted(steps):
        before, waits = tables.copy(), nx.DiGraph()
        for place, port in steps[step]:
            tables[place] = port
        for end, last in enumerate(fabric.end_switch):
            reached = list(fabric.edge_switches) if end < fabric.host_count else []
            for switch in reached:  # No route between hosts may meet an emptied entry.
                for port in {before[end, switch], tables[end, switch]} if switch != last else ():
                    peer, _ = far_ends(fabric)[switch, port]
                    reached += [] if peer in reached else [peer]
            for switch in set(range(fabric.switch_count)) - {last}:
                for port in {before[end, switch], tables[end, switch]} - {255}:
                    peer, _ = far_ends(fabric)[switch, port]
                    for onward in {before[end, peer], tables[end, peer]} if peer != last else ():
                        waits.add_edge((switch, port), (peer, onward))
        assert nx.is_directed_acyclic_graph(waits), step
    hosts = slice(fabric.host_count)
    assert np.array_equal(tables[hosts], tables_in(new, fabric)[0, hosts])


@pytest.mark.parametrize(
    ("spec", "lines", "switches"),
    [("tree.topo", "s4", {4}), (THREE_LEVELS, "S18", {18}), (THREE_LEVELS, "S9\nS22", {9, 22})],
)
def test_a_drain_and_its_end_are_uploaded_in_safe_steps(optnet, spec, lines, switches):
    fabric = load_fabric(spec)
    route(optnet, spec, "before")
    draining = route(optnet, spec, "run", lines, "--from", "before")["changes"]
    returning = route(optnet, "run", "after", None, "--from", "run")["changes"]
    assert not switches & switches_in_use("run", fabric)
    assert switches <= switches_in_use("after", fabric)
    names = sorted(fabric.switch_names[switch] for switch in switches)
    assert sorted(draining["switches_drained"]) == names
    assert sorted(returning["switches_back_in_use"]) == names
    assert draining["links_lost"] == draining["links_drained"] == returning["links_added"] == []
    for old, new, changes in (("before", "run", draining), ("run", "after", returning)):
        assert changes["upload"] == "safe"
        assert_steps_are_safe(fabric, old, new)
        differs = tables_in(old, fabric) != tables_in(new, fabric)
        assert changes["entries"] == differs[0, : fabric.host_count].sum()


@pytest.mark.parametrize("flags", [(), ("--paths", 2)], ids=str)
def test_after_a_drain_a_perfect_tree_is_perfect_again(optnet, flags):
    route(optnet, THREE_LEVELS, "run", "S18\nS15\nS16", *flags)
    after = route(optnet, "run", "after", None, "--from", "run")
    assert after["shift"] == 1 and after["changes"]["upload"] == "safe"


def test_a_drained_spine_forwards_as_before_while_the_rest_is_loaded(optnet, tree):
    route(optnet, "tree.topo", "before")
    route(optnet, "tree.topo", "run", "s4", "--from", "before/lfts.dump")
    old, new = (tables_in(folder, tree)[0, : tree.host_count] for folder in ("before", "run"))
    assert np.array_equal(old[:, 4], new[:, 4]) and 4 not in switches_in_use("run", tree)


def test_a_run_as_the_fabric_has_its_parts_back_and_its_export_does_not(optnet, tree):
    route(optnet, "tree.topo", "run", "s4")
    assert route(optnet, "run", "again")["shift"] == 1
    assert 4 in switches_in_use("again", tree)
    for out, source in (("one", ["run"]), ("two", ["tree.topo", "--routing", "run"])):
        exported = optnet("export", *source, "--out", out)
        assert exported.status == 0 and "stays drained" in exported.err
        for name in ("lfts.dump", "hop-weights.conf"):
            assert Path(out, name).read_text() == Path("run", name).read_text()
    assert len(optnet("what-if", "run", "--json").json["links"]) == 16


@pytest.mark.parametrize("baseline", ["before", "before/lfts.dump"])
def test_tables_over_a_drained_part_are_compared_and_never_kept(optnet, tree, baseline):
    route(optnet, "tree.topo", "before")
    result = route(optnet, "tree.topo", "run", "s4", "--baseline", baseline)
    assert result["baselines"][baseline]["shift"] == 1 < result["shift"]
    assert baseline in result["outside_the_limits"] and 4 not in switches_in_use("run", tree)
    again = route(optnet, "tree.topo", "again", "s4", "--baseline", "run/lfts.dump")
    assert again["winning_baseline"] == "run/lfts.dump"


def test_the_same_file_serves_after_the_part_is_pulled(optnet, tree):
    route(optnet, "tree.topo", "run", "s7")
    write_tree("pulled.topo", 4, 3, 4)
    refused = run_route(optnet, "pulled.topo", "fresh", "s7")
    assert refused.status == 2 and "If it has been pulled, take the line out" in refused.err
    for old, new in (("run", "next"), ("next", "last")):
        result = route(optnet, "pulled.topo", new, "s7", "--from", old)
        assert f"Listed in {new}.drained, and pulled by now: s7." in result["notes"]
        assert result["changes"]["entries"] == 0
    assert run_route(optnet, "pulled.topo", "typo", "s7\ns55", "--from", "run").status == 2


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("s1", "line 1: draining s1 would cut off 4 hosts (node05 HCA-1, "),
        ("s4\ns5\ns6\ns7", "line 4: draining s7 would cut off 12 hosts"),
        ("s44 3", "line 1: no switch is named 's44'. Did you mean 's4'?"),
        ("s4 9", "line 1: port 9 of s4 has no cable. Ports that lead to a switch: 1, 2, 3, 4."),
    ],
)
def test_a_drain_that_cannot_be_made_gets_one_message(optnet, lines, words):
    refused = run_route(optnet, "tree.topo", "run", lines)
    assert refused.status == 2 and f"--drained: run.drained, {words}" in refused.err
    assert not Path("run").exists()


def test_an_empty_file_drains_nothing(optnet):
    assert route(optnet, "tree.topo", "run", "")["shift"] == 1
    assert len(load_design("run").fabric.links) == 16


def test_a_spine_that_the_site_leaves_out_of_its_roots_is_drained(optnet, tree):
    Path("roots").write_text("0x204\n0x250\n0x206\n0x207\n")
    Path("site.conf").write_text("routing_engine ftree\nroot_guid_file /elsewhere/roots\n")
    result = route(optnet, "tree.topo", "run", None, "--site", "site.conf")
    assert any("roots leaves out: s5." in note for note in result["notes"])
    assert any("lists 0x0000000000000250, which no switch" in note for note in result["notes"])
    assert 5 not in switches_in_use("run", tree)
    Path("roots").write_text("0x204\n0x205\n0x206\n0x207\n")
    route(optnet, "tree.topo", "after", None, "--from", "run")
    assert 5 in switches_in_use("after", tree)


@pytest.mark.slow
@needs_opensm
@pytest.mark.parametrize(("spec", "switch"), [("fattree:k=4,n=2", 4), (THREE_LEVELS, 26)])
def test_opensm_keeps_routes_and_multicast_off_it_and_it_can_be_pulled(optnet, spec, switch):
    fabric = load_fabric(spec)
    route(optnet, spec, "run", f"S{switch}")
    guid = f"{fabric.switch_addresses['node_guid'][switch]:016x}"
    with running(fabric, "run") as subnet:
        live = discover(subnet)
        assert np.array_equal(loaded_ports(subnet, live), tables_in("run", live)[0])
        join_broadcast(subnet, live)
        trees = (subnet.folder / "opensm.mcfdbs").read_text()
        assert f"Switch 0x{fabric.switch_addresses['node_guid'][0]:016x}" in trees
        assert f"Switch 0x{guid}" not in trees
        subnet.console(f"Unlink {name_in_ibsim(fabric, switch)}")
        subnet.sweep()
        discover(subnet)
        files = subnet.folder / "live.topo", "--lfts", subnet.folder / "opensm-lfts.dump"
        assert optnet("verify", *files, "--json").json["unrouted_pairs"] == 0
