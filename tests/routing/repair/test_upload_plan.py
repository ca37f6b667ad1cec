"""The upload plan that `route --from` stores: replayed with networkx, and beside the plug-in's."""

import csv
import re
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from optnet import Design, load_design, load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.designs.exporting import export_opensm
from optnet.live.engine import Engine
from optnet.live.layout import NEXT
from optnet.live.options import EngineOptions
from optnet.network.connectivity import links_to_fail
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.addresses import list_lids, with_lids_for
from optnet.problems.lash_layers.changes import write_changes
from optnet.routing.engines.updown import breadth_first, updown
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.repair.upload_plan import AT_RISK
from optnet.routing.search.routes import search_routes
from tests.live.switches import Switches
from tests.support import IRR32, is_safe

TORUS = load_fabric("torus:5x4")


def rooted(fabric, root):
    return updown(fabric, breadth_first(fabric, root))


def exported_state(folder):
    """An export's entries as {(switch GUID, LID): port}, and its multicast ports by switch GUID."""
    entries, multicast = {}, set()
    for table in Path(folder, "lfts.dump").read_text().split("Unicast lids")[1:]:
        guid = int(re.search(r"guid (0x\w+)", table)[1], 16)
        for lid, port in re.findall(r"(?m)^(0x\w+) (\d+)", table):
            entries[guid, int(lid, 16)] = int(port)
    groups = Path(folder, "ibdmchk/multicast.fdbs").read_text()
    for guid, ports in re.findall(r"Switch (0x\w+)\n.*\n0xC000 :(.*)", groups):
        multicast |= {(int(guid, 16), int(port, 16)) for port in ports.split()}
    return entries, multicast


def stored_states(old_export, folder):
    """The state of the switches before the plan in `folder`, and after each of its steps."""
    steps = defaultdict(list)
    for name in ("upload-entries.csv", "upload-multicast.csv"):
        for row in csv.DictReader(Path(folder, name).read_text().splitlines()):
            steps[int(row["step"])].append(row)
    assert sorted(steps) == list(range(1, len(steps) + 1))
    states = [exported_state(old_export)]
    for number in sorted(steps):
        entries, multicast = dict(states[-1][0]), set(states[-1][1])
        for row in steps[number]:
            guid, port = int(row["switch_guid"], 16), int(row["port"])
            if "lid" in row:
                entries[guid, int(row["lid"])] = port
            elif row["action"] == "add":
                multicast.add((guid, port))
            else:
                multicast.remove((guid, port))
        states.append((entries, multicast))
    return states


def mixture_can_deadlock(fabric, old, new):
    """Whether there is a cycle on one lane while each entry may be the old or the new one."""
    guids = fabric.switch_addresses["node_guid"].tolist()
    far = {}
    for a, port_a, b, port_b in fabric.links.tolist():
        far[guids[a], port_a], far[guids[b], port_b] = (guids[b], port_b), (guids[a], port_a)
    waits = nx.DiGraph()
    for (switch, lid), table, onward in product(new[0], (old[0], new[0]), (old[0], new[0])):
        if (held := (switch, table.get((switch, lid)))) in far:
            peer = far[held][0]
            waits.add_edge(held, (peer, onward.get((peer, lid))))
    tree = (old[1] | new[1]) & far.keys()
    for held, wanted in product(tree, tree):
        if wanted[0] == far[held][0] and wanted != far[held]:
            waits.add_edge(held, wanted)
    return not nx.is_directed_acyclic_graph(waits)


def planned(tmp_path, old, new):
    """Plan a change, and check by networkx all that the result says of it."""
    for name, routing in (("old", old), ("new", new)):
        export_opensm(Design.of(routing), tmp_path / name)
    repair = write_changes(PreviousRouting(old, new.fabric), new, tmp_path)
    states = stored_states(tmp_path / "old", tmp_path)
    assert len(states) - 1 == repair.steps
    assert states[-1][0] == exported_state(tmp_path / "new")[0]
    loops = [mixture_can_deadlock(new.fabric, *states[n : n + 2]) for n in range(repair.steps)]
    assert not any(loops[1:])
    assert any(loops) == (repair.upload != "safe")
    return repair, states


@pytest.mark.parametrize("root", [3, 7, 12])
def test_every_step_is_safe_where_one_step_would_not_be(tmp_path, root):
    repair, states = planned(tmp_path, rooted(TORUS, 0), rooted(TORUS, root))
    assert repair.upload == "safe" and repair.steps > 1
    assert mixture_can_deadlock(TORUS, states[0], states[-1])
    assert "Loading the export makes all steps at once" in repair.lines(tmp_path)[-1]


def test_after_a_fault_only_the_first_step_may_be_at_risk_and_the_result_says_when(tmp_path):
    uploads, old = set(), search_routes(TORUS, effort=0.5)
    for link in range(0, 40, 4):
        worn = TORUS.without_links(links_to_fail(TORUS, 1 + link // 4, np.random.default_rng(link)))
        (folder := tmp_path / str(link)).mkdir()
        repair, _ = planned(folder, old, rooted(worn, link % 3))
        uploads.add(repair.upload)
        assert (AT_RISK in repair.lines(folder)[-1]) == (repair.upload != "safe")
    assert uploads == {"safe", "first-step-at-risk"}


def test_every_lid_of_a_host_is_planned(tmp_path):
    fabric = with_lids_for(TORUS, 2)
    repair, _ = planned(tmp_path, rooted(fabric, 0), rooted(fabric, 7))
    assert repair.steps > 1


def plugins_steps(folder, old, new, lanes):
    """The outcomes of the sweeps in which a plug-in that runs `old` takes the offer of `new`."""
    engine = Engine(folder, EngineOptions(lanes=lanes))
    save_design(Design.of(old), folder / NEXT)
    (switches := Switches()).sweep(engine, old.fabric)
    save_design(Design.of(new), folder / NEXT)
    return switches.sweeps(engine, new.fabric)


@pytest.mark.parametrize("failed", [[], [5], [16]])
def test_the_plugin_takes_the_stored_steps(tmp_path, failed):
    fabric = TORUS.without_links(np.array(failed, int))
    old, new = rooted(TORUS, 0), rooted(fabric, 7)
    repair, states = planned(tmp_path, old, new)
    lids, guids = list_lids(fabric), fabric.switch_addresses["node_guid"].tolist()
    outcomes = plugins_steps(tmp_path, old, new, lanes=1)

    def without_repeats(tables):
        return [
            now
            for before, now in zip([states[0][0], *tables], tables, strict=False)
            if now != before
        ]

    taken = [
        {
            (guid, lid): subnet.ports[end, switch]
            for switch, guid in enumerate(guids)
            for lid, end in zip(lids.lid.tolist(), lids.owner, strict=True)
        }
        for outcome in outcomes
        for subnet in filter(None, [outcome.cleared, outcome.subnet])
    ]
    assert without_repeats(taken) == without_repeats([entries for entries, _ in states[1:]])
    assert (AT_RISK in " ".join(outcomes[0].notes)) == (repair.upload != "safe")


def test_on_several_lanes_all_changes_are_made_at_once_and_that_is_said(tmp_path):
    worn = TORUS.without_links(np.array([5]))
    old, new = (route_with(fabric, "lash").tables for fabric in (TORUS, worn))
    repair = write_changes(PreviousRouting(old, worn), new, tmp_path)
    assert (repair.steps, repair.upload) == (1, "at-once")
    assert "no safe steps" in repair.lines(tmp_path)[-1]
    (outcome,) = plugins_steps(tmp_path, old, new, lanes=8)
    assert outcome.notes[0].startswith(AT_RISK) and "restart the jobs" in outcome.notes[0]
    assert np.array_equal(outcome.subnet.between_hosts().ports, new.ports)


@pytest.fixture
def old_run(optnet, unhurried):
    optnet("route", IRR32, "--minimal", "--time", 2, "--out", "old")
    return Path("old")


def repaired(optnet, fabric, old, out="o"):
    write_net_file(fabric, Path(f"{out}.net"))
    result = optnet("route", f"{out}.net", "--from", old, "--out", out, "--json").json
    assert is_safe(load_design(out)) and result["exported"]
    return result


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_lost_link_changes_little_and_adds_no_lane(optnet, old_run, seed):
    whole = load_fabric(IRR32)
    worn = whole.without_links(links_to_fail(whole, 1, np.random.default_rng(seed)))
    result = repaired(optnet, worn, old_run)
    changed = (load_design("o").tables.ports != load_design(old_run).tables.ports).sum()
    assert result["lanes"] == 2 and 0 < changed == result["changes"]["entries"] < 0.1 * 32 * 32
    assert len(result["changes"]["links_lost"]) == 1
    is_safe_to_load = result["changes"]["upload"] == "safe"  # only broken routes move, on their SLs
    assert is_safe_to_load or result["changes"]["upload"] == "at-once"
    assert not (is_safe_to_load and result["changes"]["levels"])
    assert stored_states(old_run, "o")[-1][0] == exported_state("o")[0]


@pytest.mark.slow
def test_a_switch_goes_with_its_host_and_comes_back(optnet, old_run):
    whole = load_fabric(IRR32)
    gone = repaired(optnet, whole.without_switch(20), old_run)["changes"]
    assert gone["switches_lost"] == [whole.switch_names[20]]
    assert gone["hosts_lost"] == [whole.host_names[20]]
    back = repaired(optnet, whole, "o", "back")["changes"]
    assert back["switches_added"] == gone["switches_lost"]
    assert back["links_added"] == gone["links_lost"]
    assert 0 < back["entries"] < 0.05 * back["of_entries"]  # Its links are used again.


def test_swapped_cables_put_the_first_step_at_risk(tmp_path):
    links = TORUS.links.copy()
    links[[0, -1], 2:] = links[[-1, 0], 2:]
    swapped = replace(TORUS, links=links)
    previous = PreviousRouting(rooted(TORUS, 0), swapped)
    assert write_changes(previous, rooted(swapped, 0), tmp_path).upload == "first-step-at-risk"


def test_an_unchanged_fabric_keeps_everything(optnet, old_run):
    changes = optnet("route", IRR32, "--from", old_run, "--out", "o", "--json").json["changes"]
    assert (changes["entries"], changes["levels"], changes["steps"]) == (0, 0, 0)
    assert Path("o/lfts.dump").read_text() == (old_run / "lfts.dump").read_text()


def test_what_cannot_be_repaired_is_refused(optnet):
    assert optnet("route", IRR32, "--from", "gone", "--out", "o").refused("gone", "no best.npz")
    save_design(route_with(load_fabric("dragonfly:a=4,h=2,p=2"), "d3r"), Path("d3r"))
    assert optnet("route", "dragonfly:a=4,h=2,p=2", "--from", "d3r", "--out", "o").refused(
        "both directions"
    )
