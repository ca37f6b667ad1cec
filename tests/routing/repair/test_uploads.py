"""Repairs, and their upload plans replayed with networkx."""

import csv
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import load_design, load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.network.connectivity import links_to_fail
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.repair.uploads import SILENT, Wave, _fill_wave, plan_uploads
from tests.support import IRR32, fabrics, is_safe


def replay(previous, final, waves):
    """Every mixture of every wave must be free of loops and cycles, and the end must be final."""
    fabric, ports, levels = final.fabric, previous.ports.copy(), previous.levels.copy()
    far = {
        (a, p): b for link in fabric.links.tolist() for a, p, b, _ in (link, link[2:] + link[:2])
    }
    final_levels, homes = final.lane_rule.pair_levels(), fabric.host_switch.tolist()
    for wave in waves:
        for a, b in wave.paused:
            levels[a, b] = levels[b, a] = SILENT
        before, waits = (ports.copy(), levels.copy()), nx.DiGraph()
        ports[tuple(wave.entries.T)] = final.ports[tuple(wave.entries.T)]
        for a, b in wave.pairs:
            levels[a, b] = levels[b, a] = final_levels[a, b]
        for host in range(fabric.host_count):
            hops = nx.MultiDiGraph()
            hops.add_nodes_from(range(fabric.switch_count))
            for switch, table in product(range(fabric.switch_count), (before[0], ports)):
                if (switch, port := int(table[host, switch])) in far:
                    hops.add_edge(switch, far[switch, port], key=port)
            assert nx.is_directed_acyclic_graph(hops), "a forwarding loop"
            senders = {
                (homes[s], int(table[s, host]))
                for s in range(len(homes))
                for table in (before[1], levels)
            }
            for home, lane in (sender for sender in senders if sender[1] != SILENT):
                for a, b, port in hops.out_edges({home} | nx.descendants(hops, home), keys=True):
                    waits.add_edges_from(
                        ((a, port, lane), (b, p, lane)) for *_, p in hops.out_edges(b, keys=True)
                    )
        assert nx.is_directed_acyclic_graph(waits), "a dependency cycle"
    apart = fabric.host_switch[:, None] != fabric.host_switch
    assert (ports == final.ports).all() and (levels == final_levels)[apart].all()


@given(
    fabric=fabrics(),
    engines=st.tuples(*[st.sampled_from(["lash", "updown", "provisional"])] * 2),
    seed=st.integers(0, 99),
)
def test_every_wave_is_safe(fabric, engines, seed):
    spare = min(2, len(fabric.links) - fabric.switch_count + 1)
    smaller = fabric.without_links(links_to_fail(fabric, spare, np.random.default_rng(seed)))
    for before, after in ((fabric, smaller), (smaller, fabric)):
        previous, final = (
            PreviousRouting(route_with(before, engines[0]).tables, after),
            route_with(after, engines[1]).tables,
        )
        replay(previous, final, plan_uploads(previous, final))


def test_waves_of_any_size_share_one_compiled_planner():
    fabric = load_fabric("torus:5x5")
    final = route_with(fabric, "lash").tables
    for engine in ("lash", "provisional"):
        plan_uploads(PreviousRouting(route_with(fabric, engine).tables, fabric), final)
    assert {places.layout for types in _fill_wave.signatures for places in types[-2:]} == {"C"}


def test_unrelated_routings_need_a_pause_and_one_wave_would_not_do():
    fabric = load_fabric("torus:5x5")
    previous, final = (
        PreviousRouting(route_with(fabric, "lash").tables, fabric),
        route_with(fabric, "provisional").tables,
    )
    waves = plan_uploads(previous, final)
    replay(previous, final, waves)
    at_once = Wave(*(np.concatenate(parts) for parts in zip(*waves, strict=True)))
    with pytest.raises(AssertionError, match=r"loop|cycle"):
        replay(previous, final, [at_once._replace(paused=[])])
    assert len(at_once.paused) < 300


@pytest.fixture(scope="module")
def old_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    subprocess.run(
        [sys.executable, "-m", "optnet", "route", IRR32, "--minimal", "--out", folder], check=True
    )
    return folder


def repaired(optnet, monkeypatch, fabric, old, out="o"):
    for module in ("optnet.workflows.route.run", "optnet.campaign.read.plan"):
        monkeypatch.setattr(
            f"{module}.load_fabric",
            lambda name, *_, **__: fabric if name == "new" else load_fabric(name),
        )
    result = optnet("route", "new", "--from", old, "--out", out, "--json").json
    design = load_design(out).tables
    previous = PreviousRouting(load_design(old).tables, design.fabric)
    assert is_safe(design) and result["exported"]
    replay(previous, design, plan_uploads(previous, design))
    return result


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_lost_link_changes_little_and_adds_no_lane(optnet, monkeypatch, old_run, seed):
    whole = load_fabric(IRR32)
    result = repaired(
        optnet,
        monkeypatch,
        whole.without_links(links_to_fail(whole, 1, np.random.default_rng(seed))),
        old_run,
    )
    changed = (load_design("o").tables.ports != load_design(old_run).tables.ports).sum()
    assert result["lanes"] == 2 and 0 < changed == result["changes"]["entries"] < 0.1 * 32 * 32
    assert len(result["changes"]["links_lost"]) == 1
    assert (
        len(list(csv.DictReader(Path("o/upload-entries.csv").read_text().splitlines()))) == changed
    )


def test_a_switch_goes_with_its_host_and_comes_back(optnet, monkeypatch, old_run):
    whole = load_fabric(IRR32)
    gone = repaired(optnet, monkeypatch, whole.without_switch(20), old_run)["changes"]
    assert gone["switches_lost"] == [whole.switch_names[20]] and gone["hosts_lost"] == [
        whole.host_names[20]
    ]
    back = repaired(optnet, monkeypatch, whole, "o", "back")["changes"]
    assert (back["switches_added"], back["links_added"]) == (
        gone["switches_lost"],
        gone["links_lost"],
    )
    assert 0 < back["entries"] < 0.05 * back["of_entries"]  # its links are used again


def test_swapped_cables_pause_the_traffic_that_they_mislead(optnet, monkeypatch, old_run):
    whole = load_fabric(IRR32)
    links = whole.links.copy()
    links[[0, -1], 2:] = links[[-1, 0], 2:]
    changes = repaired(optnet, monkeypatch, replace(whole, links=links), old_run)["changes"]
    assert (
        len(changes["links_added"]) == len(changes["links_lost"]) == 2 and changes["paused_pairs"]
    )


def test_an_unchanged_fabric_keeps_everything(optnet, old_run):
    changes = optnet("route", IRR32, "--from", old_run, "--out", "o", "--json").json["changes"]
    assert (changes["entries"], changes["levels"], changes["waves"]) == (0, 0, 0)
    assert Path("o/lfts.dump").read_text() == (old_run / "lfts.dump").read_text()


def test_what_cannot_be_repaired_is_refused(optnet):
    assert optnet("route", IRR32, "--from", "gone", "--out", "o").refused("gone", "no best.npz")
    save_design(route_with(load_fabric("dragonfly:a=4,h=2,p=2"), "d3r"), Path("d3r"))
    assert optnet("route", "dragonfly:a=4,h=2,p=2", "--from", "d3r", "--out", "o").refused(
        "both directions"
    )
