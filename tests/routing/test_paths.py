"""Several paths to each host: counted, simulated, searched, checked and loaded."""

from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import (
    Design,
    SimulationSettings,
    load_design,
    load_fabric,
    route_with,
    run_campaign,
    simulate,
)
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.formats.ibdmchk import FILES, write_ibdmchk_files
from optnet.opensm.formats.lfts_writing import write_lfts
from optnet.routing.congestion import slowdown
from optnet.routing.search.random_tables import random_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.routing.subnet.fitting import fit_subnet
from optnet.routing.subnet.routing import SubnetRouting
from optnet.traffic.workload import Workload
from tests.opensm.running import discover, needs_opensm, running
from tests.routing.repair.test_upload_plan import exported_state, stored_states
from tests.subnet import has_credit_loop
from tests.support import fabrics

WORN = "fattree:k=6,n=2,failed=3"
SHIFT = Workload("shift:rails=no")


pytestmark = pytest.mark.usefixtures("unhurried")


def routed(optnet, fabric, *flags, out="run"):
    outcome = optnet("route", fabric, "--out", out, "--time", 2, "--json", *flags)
    assert outcome.status == 0, outcome
    return outcome.json, load_design(out)


def all_routes(design):
    hosts = range(design.fabric.host_count)
    return (design.route(*ends) for ends in product(hosts, hosts, range(design.tables.paths)))


def can_deadlock(design):
    waits = nx.DiGraph(turn for route in all_routes(design) for turn in pairwise(route))
    return not nx.is_directed_acyclic_graph(waits)


def at_random(fabric, paths, seed):
    rng = np.random.default_rng(seed)
    return Design.from_tables(fabric, np.stack([random_routes(fabric, rng) for _ in range(paths)]))


@given(fabrics(), st.sampled_from([2, 4]), st.integers(0, 99))
def test_all_paths_are_counted_and_checked_together(fabric, paths, seed):
    design, phases = at_random(fabric, paths, seed), SHIFT.phases_on(fabric)
    assert bool(design.cycle) == can_deadlock(design)
    loads = Counter(hop.channel for route in all_routes(design) for hop in route)
    assert design.peak_load() == pytest.approx(max(loads.values(), default=0) / paths)
    times = []
    for first, end in pairwise(phases.first):
        flows = zip(phases.source[first:end], phases.destination[first:end], strict=True)
        routes = (design.route(a, b, path) for a, b in flows for path in range(paths))
        parts = Counter(hop.channel for route in routes for hop in route)
        times.append(max(1, max(parts.values(), default=0) / paths))
    assert slowdown(design.tables, phases) == pytest.approx(np.mean(times or [1]))
    assert slowdown_bound(fabric, phases, paths) <= np.mean(times or [1]) + 1e-9


def two_leaves():
    """Path p to any host goes by spine p."""
    fabric = load_fabric("leafspine:leaves=2,spines=4,hosts=4")
    tables = np.stack([route_with(fabric, "minhop").tables.ports] * 4)
    for path, leaf in product(range(4), fabric.edge_switches):
        tables[path, fabric.host_switch != leaf, leaf] = fabric.neighbours[leaf][path][0]
    return Design.from_tables(fabric, tables)


@pytest.mark.parametrize(
    ("size", "settings", "pieces"),
    [
        (2**20, {}, 4),
        (2**16, {}, 4),
        (3 * 2**14, {}, 3),
        (2**15 - 512, {}, 1),
        (2**20, {"stripe": False}, 1),
        (2**20, {"rendezvous": False}, 1),
        (2**20, {"eager_bytes": 2**20}, 1),
    ],
)
def test_only_a_rendezvous_is_split_and_into_pieces_of_16_kib(tmp_path, size, settings, pieces):
    rows = "".join(f"{rank},{rank + 4},{size // 64}\n" for rank in range(4))
    (path := tmp_path / "t.csv").write_text("source,destination,flits\n" + rows)
    (point,) = simulate(two_leaves(), (), SimulationSettings(traffic=str(path), **settings))
    assert np.count_nonzero(point.lane_use) == 2 * pieces
    is_rendezvous = settings.get("rendezvous", True) and "eager_bytes" not in settings
    round_trip = 2 * (1 + 2 + 3 * 2 + 2 * 10) if is_rendezvous else 0
    assert point.completion_time == pytest.approx(round_trip + size / 64 * 4 / pieces, abs=70)


@pytest.mark.parametrize(("traffic", "load"), [("training:parameters=10m", ()), ("uniform", 0.1)])
def test_nccl_and_single_packets_take_the_base_lid(traffic, load):
    (point,) = simulate(two_leaves(), load, SimulationSettings(traffic=traffic))
    assert np.count_nonzero(point.lane_use) == 4


def test_four_paths_beat_one_and_their_base_lids_beat_ftree(optnet):
    one = optnet("route", WORN, "--out", "one", "--time", 2)
    assert "With --paths 4, a short trial lowered shift" in one.out
    found, design = routed(optnet, WORN, "--paths", 4)
    phases, ftree = SHIFT.phases_on(design.fabric), route_with(design.fabric, "ftree")
    assert found["shift"] < 0.85 * slowdown(load_design("one").tables, phases)
    assert found["base_shift"] == pytest.approx(slowdown(design.tables.on_base_lids(), phases))
    assert found["base_shift"] < slowdown(ftree.tables, phases) and not can_deadlock(design)
    assert design.tables.on_base_lids().max_load() <= ftree.peak_load()
    checked = optnet("verify", "run/fabric.net", "--lfts", "run/lfts.dump", "--json")
    assert checked.status == 0 and checked.json["shift"] == pytest.approx(found["shift"])
    assert checked.json["base_shift"] == pytest.approx(found["base_shift"])
    assert "UCX_IB_LID_PATH_BITS=0-3" in optnet("export", "run", "--out", "again").out
    assert "lmc 2" in Path("run/opensm.conf").read_text().splitlines()
    assert optnet("report", "run").status == 0


def test_a_subnets_lmc_is_followed_and_its_tables_are_striped(optnet):
    fabric = with_lids_for(load_fabric(WORN), 2)
    write_net_file(fabric, Path("f.net"))
    theirs = at_random(fabric, 2, 1)
    with Path("theirs.dump").open("wb") as file:
        write_lfts(fabric, _unchecked(theirs).ports, file)
    read = route_with(fabric, "theirs.dump")
    assert np.array_equal(read.tables.path_ports, theirs.tables.path_ports)
    assert routed(optnet, "f.net")[0]["paths"] == 2
    assert routed(optnet, "f.net", "--paths", 1, out="one")[0]["paths"] == 1


def _unchecked(design):
    """With the switches and multicast of up*/down*, whatever that closes."""
    safe = fit_subnet(route_with(design.fabric, "updown").tables, 1)
    hosts, (base, *others) = design.fabric.host_count, design.tables.path_ports
    ports = np.concatenate([base, safe.ports[hosts:], *others])
    return SubnetRouting(design.fabric, ports, safe.lane_rule, safe.tree)


@pytest.mark.parametrize("goal", ["max-load", "collectives"])
def test_paths_on_a_fabric_that_is_no_tree(optnet, goal):
    spec = "torus:5x4,hosts=2,failed=2"
    found, design = routed(optnet, spec, "--paths", 2, "--goal", goal)
    assert found["exported"] and found["lanes"] == 1 and not can_deadlock(design)
    assert not fitted_subnet(design.tables, Deployment(1)).can_deadlock()
    assert design.peak_load() < route_with(design.fabric, "updown").peak_load()


def test_a_repair_keeps_the_paths_and_plans_every_lid(optnet):
    whole = with_lids_for(load_fabric(WORN), 4)
    write_net_file(whole, Path("before.net"))
    write_net_file(whole.without_links(np.array([4])), Path("after.net"))
    old = routed(optnet, "before.net", out="old")[1].tables.path_ports
    found, design = routed(optnet, "after.net", "--from", "old")
    new = design.tables.path_ports
    assert found["changes"]["entries"] == (old != new).sum() < 0.3 * old.size
    assert len(new) == 4 and not can_deadlock(design)
    assert stored_states("old", "run")[-1][0] == exported_state("run")[0]
    losses = optnet("what-if", "run", "--json")
    assert losses.status == 0 and losses.json["now"]["max_load"] == design.peak_load()


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
def test_every_driver_finds_the_bound_on_two_paths(driver):
    """Four hosts share three links, so two flows take at least 3/2."""
    problem = {"kind": "lash-layers", "fabric": "leafspine:leaves=2,spines=3,hosts=4", "paths": 2}
    search = {"driver": driver, "evaluations": 20}
    tables = {"problem": problem | {"effort": 0.1}, "search": search}
    result = run_campaign(tables | {"objective": [{"name": "slowdown"}]}, jobs=1)
    # Of the seven shifts, only that by four sends more than three flows across.
    assert result.best.objectives["slowdown"] == pytest.approx((6 + 1.5) / 7)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"{WORN} --paths 3", "power of two"),
        ("fattree:k=20,n=2 --paths 128", "Ask for 64"),
        ("torus:5x5 --paths 2 --minimal", "share one lane"),
    ],
)
def test_bad_paths_are_refused(optnet, arguments, words):
    assert optnet("route", *arguments.split(), "--out", "run").refused("--paths", words)


@needs_opensm
@pytest.mark.parametrize("has_loop", [False, True])
def test_ibdmchk_sees_every_path(tmp_path, has_loop):
    fabric = with_lids_for(load_fabric("torus:5"), 2)
    tables = [route_with(fabric, name).tables.ports for name in ("updown", "minhop")]
    design = Design.from_tables(fabric, np.stack([tables[0], tables[has_loop]]))
    write_ibdmchk_files(_unchecked(design), tmp_path / "c")
    files = [
        word for pair in zip(["-s", "-f", "-m", "-c", "-d"], FILES, strict=True) for word in pair
    ]
    assert has_credit_loop(files, tmp_path / "c") == has_loop == can_deadlock(design)


@needs_opensm
def test_ibdmchk_checks_multicast_where_the_paths_take_over_64_ports(optnet):
    flags = "--paths", 4, "--time", 1, "--out", "o"
    said = optnet("route", "leafspine:leaves=3,spines=2,hosts=18", *flags).out
    arguments = said.partition("&& ibdmchk ")[2].splitlines()[0].split()
    assert "-M" in arguments and not has_credit_loop(arguments, "o/ibdmchk")


@needs_opensm
@pytest.mark.slow
def test_opensm_loads_all_paths_on_a_subnet_that_had_one(optnet):
    design = routed(optnet, WORN, "--paths", 4)[1]
    with running(design.fabric, "run") as subnet:
        live = discover(subnet)
        loaded = route_with(live, str(subnet.folder / "opensm-lfts.dump"))
    assert live.host_addresses["lmc"].min() == 2
    used = [[hop.channel for hop in route] for route in all_routes(loaded)]
    assert used == [[hop.channel for hop in route] for route in all_routes(design)]
