"""The plug-in inside the real OpenSM, on a simulated subnet."""

import re
import stat
from pathlib import Path

import numpy as np
import pytest

from benchmarks.clusters import mean_slowdown, slowdown
from benchmarks.live_sweeps import ENGINES, random_events, sweeps
from optnet import load_design, load_fabric, route_with
from tests.opensm.running import (
    discover,
    engine_of,
    is_fully_routed,
    join_broadcast,
    lanes_at,
    last_word,
    loaded_ports,
    loops,
    needs_opensm,
    port_id,
    running,
    served_levels,
    settle,
    switch_id,
)
from tests.support import IRR32, ROOT, is_running, wait_until, write_campaign

pytestmark = needs_opensm
DRAGONFLY, TORUS = "dragonfly:a=4,h=2,p=1", "torus:5x4"


@pytest.mark.parametrize("spec", ["fattree:k=6,n=2,failed=3", IRR32], ids=["tree", "irregular"])
@pytest.mark.slow
def test_every_pair_stays_routed_as_the_fabric_changes(build, spec):
    fabric, folder = load_fabric(spec), build()
    cable, spine = port_id(fabric, *fabric.links[7, :2]), switch_id(fabric, fabric.switch_count - 1)
    old, new = (port_id(fabric, fabric.host_switch[n], fabric.host_port[n]) for n in (3, 9))
    with running(fabric, folder, f"Unlink {new}") as subnet:
        settle(subnet, folder)
        live = discover(subnet)
        assert join_broadcast(subnet, live) == 0 and "kept the tables" in last_word(subnet)
        first, sizes = loaded_ports(subnet, live), []
        for commands in (
            [f"Unlink {cable}"],
            [f"Unlink {spine}"],
            [f"ReLink {cable}", f"ReLink {spine}"],
            [f"Unlink {old}"],
            [f"ReLink {new}"],
        ):
            subnet.console(*commands)
            subnet.sweep()
            settle(subnet, folder)
            live = discover(subnet)
            assert is_fully_routed(subnet, live) and not loops(subnet)
            sizes.append((len(live.links), live.host_count))
            if len(commands) == 2:
                assert np.array_equal(loaded_ports(subnet, live), first)
        assert not subnet.said("optnet failed")
    links, hosts = len(fabric.links), fabric.host_count
    assert sizes[0] == (links - 1, hosts - 1) and sizes[1][0] < links - 1
    assert sizes[2:] == [(links, hosts - 1), (links, hosts - 2), (links, hosts - 1)]
    for path in [folder, *folder.rglob("*")]:
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


@pytest.mark.slow
def test_a_trap_starts_the_repair_and_a_restart_changes_nothing(build):
    fabric, folder = load_fabric(ROOT / "tests/data/untidy.topo"), build()
    cable = port_id(fabric, *fabric.links[0, :2])
    with running(fabric, folder, traps=True) as subnet:
        engine = engine_of(subnet)
        subnet.console(f"Unlink {cable}")
        subnet.wait_for("SUBNET UP", 2)
        assert subnet.said("optnet: repaired") and is_fully_routed(subnet, discover(subnet))
    wait_until(lambda: not is_running(engine.pid))
    with (folder / "opensm.conf").open("a") as settings:
        settings.write("lmc 2\n")
    with running(fabric, folder, f"Unlink {cable}") as subnet:
        live = discover(subnet)
        assert "kept the tables" in last_word(subnet) and is_fully_routed(subnet, live)
        assert live.host_addresses["lmc"].min() == 2


@pytest.mark.parametrize("routing", ["dla", "min", "searched"])
@pytest.mark.slow
def test_a_dragonflys_levels_and_lanes_are_the_designs(optnet, build, routing):
    if routing == "searched":
        problem = 'kind = "dragonfly-lanes"\nlanes = 3'
        short = "[simulation]\nwarmup = 100\ncycles = 300\n[evaluator]\nbaselines = false"
        write_campaign("c.toml", DRAGONFLY, ["throughput"], problem, short, evaluations=30)
        assert optnet("run", "c.toml", "--out", routing, "--jobs", 1).status == 0
        design = load_design(routing)
        assert design.routing.lane_rule.levels.any()
    else:
        design = route_with(load_fabric(DRAGONFLY), routing)
    rule, hosts = design.routing.lane_rule, design.fabric.host_count
    assert not rule.is_end_to_end
    one_way = ["--one-way"] if routing == "searched" else []  # Its two directions may differ.
    with running(design.fabric, build("--routing", routing, *one_way)) as subnet:
        live = discover(subnet)
        assert np.array_equal(loaded_ports(subnet, live)[:hosts], design.routing.ports)
        served, own = served_levels(subnet, live)[:hosts, :hosts], rule.pair_levels()
        # SL 0 is multicast's, so the design's levels may have other numbers.
        renamed = np.unique([own.ravel(), served.ravel()], axis=1)
        assert len(set(renamed[0])) == len(set(renamed[1])) == renamed.shape[1]
        for lid, kinds in zip(live.switch_addresses["lid"][::5], rule.port_kind[::5], strict=True):
            for port, kind in list(enumerate(kinds))[1:]:
                found = lanes_at(subnet, lid, port)[:, renamed[1]]
                assert np.array_equal(found, rule.turn_lanes[renamed[0]][:, kinds, kind].T)
        assert not loops(subnet, [], with_levels=True) and loops(subnet, [])
        subnet.console(f"Unlink {port_id(live, *live.links[-1, :2])}")
        subnet.sweep()
        served_levels(subnet, live := discover(subnet))
        assert is_fully_routed(subnet, live) and not loops(subnet, [], with_levels=True)


@pytest.mark.slow
def test_layers_and_multicast_share_no_loop(build):
    fabric = load_fabric("torus:5x5")
    with running(fabric, build("--routing", "lash")) as subnet:
        fabric = discover(subnet)
        assert join_broadcast(subnet, fabric) == 0
        assert len(np.unique(served_levels(subnet, fabric))) > 1
        assert not loops(subnet, with_levels=True) and loops(subnet)


@pytest.mark.slow
def test_ports_are_told_a_safe_level_for_their_queries(build, monkeypatch):
    """Under D3R an answer from this host on the level of its query would close a loop."""
    fabric = load_fabric(DRAGONFLY)
    monkeypatch.setenv("SIM_HOST", f"H-{fabric.host_addresses['node_guid'][13]:016x}")
    folder = build("--routing", "d3r", "--one-way")
    # ibsim forgets what a port is told, so OpenSM's log has to say it.
    (verbose := Path("verbose.conf").resolve()).write_text("osm_link_mgr.c 0x08\n")
    with (folder / "opensm.conf").open("a") as settings:
        settings.write(f"per_module_logging_file {verbose}\n")
    with running(fabric, folder) as subnet:
        levels = served_levels(subnet, discover(subnet))
        told = re.findall(r"Setting SMSL to (\d+) on GUID (\w+)", subnet.log.read_text())
    (level,) = {int(level) for level, _ in told}
    assert len(np.unique(levels)) == 2 and level not in levels
    assert len(set(told)) >= fabric.host_count


@pytest.mark.slow
def test_a_new_job_list_gets_a_long_search_and_faster_tables(build):
    """Whether the short search or the long one finds those tables is a matter of timing."""
    fabric = load_fabric("fattree:k=8,n=2,failed=3")
    folder = build("--search", 3, "--settle", 0, "--allocations", "jobs.csv")
    with running(fabric, folder) as subnet:
        dump, jobs = str(subnet.folder / "opensm-lfts.dump"), Path("jobs.csv")
        before = route_with(live := discover(subnet), dump)
        scattered = np.random.default_rng(1).permutation(live.host_names).tolist()
        rows = "".join(f"{rank // 8},{name}\n" for rank, name in enumerate(scattered))
        jobs.write_text("job,host\n" + rows)
        log = folder / "engine.log"
        wait_until(lambda: "long search found job all-to-all" in log.read_text())
        subnet.wait_until(lambda: subnet.said("took faster tables") or subnet.said("state/found"))
        settle(subnet, folder)
        after = route_with(live, dump)
        assert mean_slowdown(after, jobs=jobs) < 0.9 * mean_slowdown(before, jobs=jobs)
        assert not loops(subnet)


@pytest.mark.slow
def test_one_cable_changes_fewer_entries_than_under_opensms_engines(tmp_path):
    fabric = load_fabric("fattree:k=18,n=2")
    events = list(random_events(fabric, 1, seed=1))
    (ours,), *others = (list(sweeps(engine, fabric, events, tmp_path)) for engine in ENGINES)
    assert ours.is_routed and not ours.has_loop
    assert all(other.is_own and 0 < ours.changed < other.changed for (other,) in others)


@pytest.mark.slow
def test_four_paths_are_searched_and_repaired(build):
    fabric, folder = load_fabric("fattree:k=6,n=2,failed=3"), build("--paths", 4, "--time", 2)
    with running(fabric, folder) as subnet:
        for _ in range(2):
            loaded = route_with(live := discover(subnet), str(subnet.folder / "opensm-lfts.dump"))
            assert loaded.tables.paths == 4 and loaded.fault() is None
            assert slowdown(loaded) < slowdown(route_with(live, "ftree"))
            subnet.console(f"Unlink {port_id(fabric, *fabric.links[7, :2])}")
            subnet.sweep()
            settle(subnet, folder)
        assert subnet.said("optnet: repaired")
