"""The engine's choices and the command's refusals, without OpenSM."""

import shutil
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.live.engine import Engine
from optnet.live.options import EngineOptions
from optnet.live.protocol import Sweep
from optnet.network.connectivity import stranded_switches
from optnet.routing.congestion import slowdown
from optnet.routing.repair.subnet import CarriedOverRouting, completed_on_one_lane, host_tables
from optnet.traffic.workload import Workload
from tests.live.switches import Switches
from tests.opensm.running import needs_opensm
from tests.support import fabrics, graph_of, waits_of

TREE = load_fabric("fattree:k=4,n=2")


def settled(engine, sweep):
    """The first outcome, with the last one's tables. The switches hold the engine's last."""
    outcomes = Switches(engine.state.last).sweeps(engine, sweep.fabric, sweep.manager)
    return outcomes[0]._replace(subnet=outcomes[-1].subnet)


@given(fabrics(), st.sampled_from([("updown", 1), ("lash", 2), ("lash", 4)]), st.data())
@pytest.mark.slow
def test_whatever_fails_or_returns_the_subnet_is_safe(tmp_path_factory, whole, start, data):
    folder, (routing, lanes) = tmp_path_factory.mktemp("engine"), start
    for step in range(4):
        dead = data.draw(st.sets(st.integers(0, len(whole.links) - 1), max_size=2))
        fabric = whole.without_links(np.array(list(dead), int))
        if whole.switch_count > 3 and data.draw(st.booleans()):
            fabric = fabric.without_switch(data.draw(st.integers(2, whole.switch_count - 1)))
        if not nx.is_connected(graph_of(fabric)):
            continue
        manager = data.draw(st.integers(0, len(fabric.end_switch) - 1))
        options = EngineOptions(lanes=lanes, routing=None if step else routing, seconds=0.01)
        subnet = settled(Engine(folder, options), Sweep(fabric, manager)).subnet
        assert nx.is_directed_acyclic_graph(waits_of(subnet)) and subnet.lane_count <= lanes
        again = Engine(folder, options).route(Sweep(fabric, manager))
        assert again.action == "kept the tables"
        assert np.array_equal(again.subnet.ports, subnet.ports)


@pytest.mark.parametrize(("routing", "lanes"), [(None, 1), ("lash", 3), ("lash", 8)])
def test_a_torus_that_wears_out(tmp_path, routing, lanes):
    fabric, rng = load_fabric("torus:6x5"), np.random.default_rng(1)
    Engine(tmp_path, EngineOptions(lanes=lanes, routing=routing, seconds=0.2)).route(
        Sweep(fabric, 3)
    )
    engine, actions = Engine(tmp_path, EngineOptions(lanes=lanes, seconds=0.2)), []
    for _ in range(8):
        fabric = fabric.without_links(rng.integers(len(fabric.links), size=1))
        assert not len(stranded_switches(fabric))
        subnet, action, *_ = settled(engine, Sweep(fabric, 3))
        assert nx.is_directed_acyclic_graph(waits_of(subnet)) and subnet.lane_count <= lanes
        actions.append(action)
    assert sum(action.startswith("repaired the tables") for action in actions) >= 6


def test_a_replaced_host_inherits_its_routes_and_a_new_cable_is_used(tmp_path):
    engine, worn = Engine(tmp_path, EngineOptions(seconds=0.1)), TREE.without_links(np.array([0]))
    before = engine.route(Sweep(worn, 0)).subnet.ports
    hosts = worn.host_addresses.copy()
    hosts["port_guid"][5] += 10**6
    after = engine.route(Sweep(replace(worn, host_addresses=hosts), 0)).subnet.ports
    assert np.array_equal(before, after)
    assert host_tables(settled(engine, Sweep(TREE, 0)).subnet).loads_under().all()


def test_a_routing_that_is_offered_is_taken_once_or_passed_over_with_the_reason(tmp_path):
    engine, sweep = Engine(tmp_path, EngineOptions(seconds=0.1)), Sweep(TREE, 0)
    engine.route(sweep)
    save_design(offer := route_with(TREE, "updown"), tmp_path / "next")
    taken = settled(engine, sweep)
    assert np.array_equal(taken.subnet.ports[: TREE.host_count], offer.routing.ports)
    for spec, routing, reason in (
        ("torus:5x5", "updown", "another fabric"),
        ("torus:5x5", "lash", "lanes"),
        ("torus:5x5", "minhop", "deadlock"),
    ):
        save_design(route_with(load_fabric(spec), routing), tmp_path / "next")
        for outcome in (engine.route(sweep), Engine(tmp_path, engine.options).route(sweep)):
            assert outcome.action == "kept the tables" and reason in outcome.warnings[-1]
    shutil.rmtree(tmp_path / "next")
    assert engine.route(sweep).warnings == []
    (tmp_path / "state/routings.npz").write_text("damaged")
    assert Engine(tmp_path, engine.options).route(sweep).action == "searched for tables"


def test_the_ports_lane_caps_hold(tmp_path):
    fabric = load_fabric("torus:5x5")
    fabric = replace(fabric, port_lanes=np.ones((25, 256), np.uint8))
    options = EngineOptions(lanes=8, routing="lash", seconds=0.1)
    outcome = Engine(tmp_path, options).route(Sweep(fabric, 0))
    assert outcome.subnet.lane_count == 1 and "lash is not used" in outcome.warnings[0]


@needs_opensm
def test_the_commands_refusals(optnet, monkeypatch):
    def refused(flags, *words):
        return optnet("plugin", "--out", "p", *flags.split()).refused(*words)

    Path("site.conf").write_text("qos TRUE\n")
    assert refused("--routing dlx", "--routing", "'dla'")
    assert refused("--routing ugal", "cannot run in OpenSM")
    assert refused("--routing dla:lanes=x", "--routing", "lanes")
    assert refused("--routing dla --lanes 1", "--lanes 2")
    assert refused("--routing dla --search 9", "fixes the routes")
    assert refused("--routing dla --software nccl", "fixes the routes")
    assert refused("--software ncl", "--software", "'nccl'")
    assert refused("--site site.conf --lanes 2", "site.conf, line 1", "--lanes 1")
    assert refused("--headers nowhere", "libopensm-dev")
    assert optnet("plugin", "--out", ".").refused("holds other files")
    monkeypatch.setenv("CFLAGS", "-Dosm_opensm_t=1")
    assert refused("", "does not compile")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert refused("", "no-such-compiler", "Install gcc")
    assert not Path("p").exists()


@needs_opensm
def test_a_sites_settings_and_plug_ins_stay(optnet):
    Path("site.conf").write_text("qos TRUE\nrouting_engine ftree\nevent_plugin_name own\nlmc 1\n")
    assert (
        "except event_plugin_name, routing_engine"
        in optnet("plugin", "--out", "p", "--site", "site.conf").err
    )
    lines = Path("p/opensm.conf").read_text().splitlines()
    assert lines[:3] == ["qos TRUE", "lmc 1", "event_plugin_name own optnet"]


def test_faults_that_add_up_are_tuned_away_and_forgotten_when_they_end(tmp_path):
    whole, engine = load_fabric("fattree:k=10,n=2"), Engine(tmp_path, EngineOptions())
    first = engine.route(Sweep(whole, 0)).subnet
    worn = whole.without_links(np.arange(3, 80, 13)).without_switch(19)
    shift = Workload("shift").phases_on(worn)
    mended = completed_on_one_lane(CarriedOverRouting(first, worn).subnet()).between_hosts()
    repaired = settled(engine, Sweep(worn, 0)).subnet.between_hosts()
    assert slowdown(repaired, shift) < 0.92 * slowdown(mended, shift)
    restored = settled(engine, Sweep(whole, 0)).subnet.between_hosts()
    assert np.array_equal(restored.ports, first.between_hosts().ports)
