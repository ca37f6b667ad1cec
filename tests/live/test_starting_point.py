"""What the engine does with the tables that it finds, and with drains, without OpenSM."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.live.engine import Engine
from optnet.live.layout import ROUTINGS_FILE
from optnet.live.options import EngineOptions
from optnet.live.quality import Quality
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import ftree
from optnet.routing.repair.subnet import subnets_around
from optnet.routing.search.routes import search_routes
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.trees import senders_by_entry
from optnet.store.documents import Record, read_archive, write_archive
from optnet.traffic.cluster_traffic import ClusterTraffic
from tests.live.switches import Switches

TREE, TORUS = load_fabric("fattree:k=4,n=2"), load_fabric("torus:5x4")
QUICK = EngineOptions(seconds=0.05)


def holding(fabric, routing):
    """Switches as another engine has left them. Its multicast tree is not known."""
    subnet = with_multicast(route_with(fabric, routing).tables, 8)
    return Switches(replace(subnet, tree=np.zeros_like(subnet.tree)))


def senders_at(subnet, switch):
    return int(senders_by_entry(subnet.fabric, subnet.between_hosts().ports)[:, switch].sum())


@pytest.mark.parametrize(
    ("fabric", "routing", "is_safe"),
    [(TREE, "updown", True), (TORUS, "updown", True), (TORUS, "minhop", False)],
)
def test_running_tables_are_kept_only_if_they_are_safe(tmp_path, fabric, routing, is_safe):
    outcome = holding(fabric, routing).sweep(Engine(tmp_path, QUICK), fabric)
    ports = outcome.subnet.between_hosts().ports
    assert np.array_equal(ports, route_with(fabric, routing).tables.ports) == is_safe
    assert outcome.subnet.is_safe_on_any_lanes


def test_poor_running_tables_give_way_between_sweeps(tmp_path):
    poor = TableRouting(TREE, np.minimum(ftree(TREE).ports, 5))  # One spine carries all.
    switches, quality = Switches(next(subnets_around(poor, 1))), Quality(TREE, QUICK)
    first, *_, last = switches.sweeps(Engine(tmp_path, QUICK), TREE, improves=True)
    assert quality.figures(first.subnet.between_hosts())[0] > 3
    assert quality.figures(last.subnet.between_hosts())[0] == 1


def test_a_copy_that_was_made_during_a_change_does_not_undo_newer_tables(tmp_path):
    worn, switches = TREE.without_links(np.array([0, 5])), Switches()
    switches.sweeps(engine := Engine(tmp_path, QUICK), worn)
    switches.sweep(engine, TREE.without_links(np.array([0])))
    assert engine.change
    outcome = holding(TREE, "ftree").sweep(Engine(tmp_path, QUICK), TREE)
    assert outcome.action.startswith("kept the tables that the switches hold")


def test_a_routing_that_was_asked_for_is_not_traded_for_a_faster_one(tmp_path):
    save_design(offer := route_with(TREE, "updown"), tmp_path / "next")
    engine, switches = Engine(tmp_path, QUICK), holding(TREE, "ftree")
    last = switches.sweeps(engine, TREE, improves=True)[-1]
    assert np.array_equal(last.subnet.between_hosts().ports, offer.tables.ports)


def test_a_job_list_may_name_a_node_that_is_off(tmp_path):
    names = TREE.host_names
    rows = "".join(f"1,{name}\n" for name in (names[0], "rebooting", names[9]))
    (jobs := tmp_path / "jobs.csv").write_text("job,host\n" + rows)
    quality = Quality(TREE, EngineOptions(allocations=str(jobs)))
    assert [one.jobs_on(TREE)["1"].tolist() for one in quality.traffic.in_jobs] == [[0, 9]] * 3
    assert not quality.job_list_error


def test_a_drain_outlives_a_spoilt_file_and_a_restart(tmp_path):
    file, spine = tmp_path / "drained", TREE.switch_count - 1
    options = QUICK.model_copy(update={"drained": str(file)})
    switches = holding(TREE, "ftree")
    file.write_text(f"{TREE.switch_names[spine]}\n")
    first, *_ = switches.sweeps(engine := Engine(tmp_path, options), TREE)
    assert [part.state for part in first.drains] == ["draining"]
    assert [part.state for part in switches.sweep(engine, TREE).drains] == ["drained"]
    file.unlink()
    outcome = switches.sweeps(Engine(tmp_path, options), TREE, improves=True)[-1]
    assert senders_at(outcome.subnet, spine) == 0 and "stay as they were" in outcome.warnings[0]
    file.write_text("")
    outcome = switches.sweeps(Engine(tmp_path, options), TREE, improves=True)[-1]
    assert senders_at(outcome.subnet, spine) > 0 and outcome.warnings == outcome.drains == []


def test_a_pulled_switch_is_no_mistake_and_a_misspelt_one_is(tmp_path):
    file, spine = tmp_path / "drained", TREE.switch_count - 1
    engine = Engine(tmp_path, QUICK.model_copy(update={"drained": str(file)}))
    file.write_text(f"{TREE.switch_names[spine]}\nspnie\n{TREE.switch_names[0]}\n")
    (switches := holding(TREE, "ftree")).sweeps(engine, TREE)
    outcome = switches.sweep(engine, TREE.without_switch(spine))
    assert [part.state for part in outcome.drains] == ["absent", "refused", "refused"]
    refusal, mistake = outcome.warnings
    assert "would cut off 4 hosts" in refusal and "line 2: the fabric has no spnie" in mistake


def test_a_change_that_an_earlier_release_left_half_done_is_finished(tmp_path):
    """It stored the step in use as `last`, and the routing to go to as `reference`."""
    save_design(offer := route_with(TORUS, "updown"), tmp_path / "next")
    (switches := Switches()).sweep(engine := Engine(tmp_path, QUICK), TORUS)
    switches.subnet = Switches().sweep(Engine(Path(tmp_path, "next"), QUICK), TORUS).subnet
    engine.state.last = replace(switches.subnet, managers=())
    engine.save()
    header, arrays = read_archive(tmp_path / ROUTINGS_FILE)
    header = {key: header[key] for key in header.keys() - {"is_changing", "unused"}}
    write_archive(tmp_path / ROUTINGS_FILE, Record(header | {"is_under_way": True}, arrays))
    last = switches.sweeps(Engine(tmp_path, QUICK), TORUS)[-1]
    assert np.array_equal(last.subnet.between_hosts().ports, offer.tables.ports)


def test_a_gain_for_some_software_is_no_reason_to_slow_other_software():
    worn = load_fabric("fattree:k=8,n=2,failed=3")
    alone = {"max-load": 0}  # An even load would help the other patterns too.
    for_mpich = search_routes(worn, traffic=ClusterTraffic(["mpich"]), weights=alone, effort=0.5)
    for_nccl = search_routes(worn, traffic=ClusterTraffic(["nccl"]), effort=0.5)
    quality = Quality(worn, QUICK)
    ours, theirs = quality.figures(for_nccl), quality.figures(for_mpich)
    assert ours.mean() < 0.98 * theirs.mean() and ours[0] > 1.02 * theirs[0]
    assert not quality.is_better(for_nccl, for_mpich)
    assert Quality(worn, EngineOptions(software=("nccl",))).is_better(for_nccl, for_mpich)


def test_failed_cables_cost_every_pattern_little_and_change_few_entries(tmp_path):
    tree, switches = load_fabric("fattree:k=12,n=2"), Switches()
    engine = Engine(tmp_path, EngineOptions())
    before = switches.sweeps(engine, tree)[-1].subnet.between_hosts()
    for dead in ([5], [5, 77], [5, 77, 100]):
        worn = tree.without_links(np.array(dead))
        after = switches.sweeps(engine, worn, improves=True)[-1].subnet.between_hosts()
        ours, ftrees = map(Quality(worn, QUICK).figures, (after, ftree(worn)))
        assert ours[0] <= 1.03 * ftrees[0] and (ours[1:] < 0.9 * ftrees[1:]).all()
        assert (after.ports != before.ports).mean() < 0.05
        before = after
