"""Every routing against every objective: placed or not, and stored or not."""

import re
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pytest

from optnet import (
    Design,
    InputError,
    SimulationSettings,
    load_design,
    load_fabric,
    route_with,
    simulate,
)
from optnet.designs.archive import save_design
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Conditions
from optnet.evaluators.registry import OBJECTIVES
from optnet.evaluators.scoring import score
from optnet.routing.registry import ROUTINGS
from optnet.traffic.phases import random_permutations
from optnet.traffic.workload import Workload
from tests.routing import own
from tests.routing.local_rerouting.test_local_rules import hops_by_tables
from tests.support import far_ends, is_safe, walk

DRAGONFLY = "dragonfly:a=3,h=1,p=1"
HOMES = dict.fromkeys(ROUTINGS.built_in, DRAGONFLY) | {
    "minhop": "fattree:k=3,n=2",
    "ftree": "fattree:k=3,n=2",
    "ecmp": "mesh:9",  # one path for a pair; `test_multipath.py` has more
    "spray": "mesh:9",
    "dor": "torus:4x3",
    "dort": "ndt:4x2",
    "intermediate": "torus:4x3,failed=2",
}
CASES = [
    *HOMES.items(),
    *((name, "torus:4x3") for name in ("valiant", "ugal", own.datelines, own.by_the_way_in)),
    *((function, "mesh:4x3") for function in (own.dimension_order, own.west_first)),
]
ADAPTIVE = ("ugal", "pb", "ofar", "ofar-l", "adaptive", own.west_first)
MULTIPATH = ("ecmp", "spray")
WITHOUT_TABLES = (*ADAPTIVE, *MULTIPATH, "valiant", "intermediate", own.by_the_way_in)
SETTINGS = SimulationSettings(warmup=500, cycles=4000, global_link_delay=10)
each_case = pytest.mark.parametrize(
    ("routing", "spec"), CASES, ids=[f"{getattr(n, '__name__', n)}-{s}" for n, s in CASES]
)


def routes_of(design, routing, source, destination):
    """Equally likely lists of (switch, port)."""
    fabric = design.fabric
    if routing == "valiant":
        return [detour(design, source, destination, via) for via in vias(fabric, source)]
    if callable(routing):
        hops = own.asked_route(routing, fabric, source, destination)
    elif routing in MULTIPATH:
        hops = walk(route_with(fabric, "minhop"), source, destination)
    elif routing == "intermediate":
        whole = route_with(load_fabric("torus:4x3"), "dor")
        hops = hops_by_tables(whole, design.routing.rule.via, source, destination)
    else:
        hops = walk(design, source, destination)
    return [[hop[:2] for hop in hops]]


def regions(fabric):
    return fabric.switch_groups if fabric.is_global.any() else np.arange(fabric.switch_count)


def vias(fabric, source):
    """On a dragonfly a host of another group, and elsewhere any."""
    of_hosts = regions(fabric)[fabric.host_switch]
    is_drawn = (of_hosts != of_hosts[source]) | (not fabric.is_global.any())
    return np.flatnonzero(is_drawn)


def detour(design, source, destination, via):
    fabric, ports, hops = design.fabric, design.routing.rule.ports, []
    region, homes = regions(fabric), fabric.host_switch
    switch, (start, middle, end) = homes[source], region[homes[[source, via, destination]]]
    heading = destination if middle == end or (start == end and not fabric.is_global.any()) else via
    while True:
        heading = destination if region[switch] == middle else heading
        if (hop := (switch, ports[heading, switch])) not in far_ends(fabric):
            return hops
        hops.append(hop)
        switch = far_ends(fabric)[hop][0]


def counted(design, routing, hosts):
    """Under `shift` on the ranks of `hosts`, with messages of one byte."""
    fabric, everyone = design.fabric, range(design.fabric.host_count)
    routes = cache(lambda *pair: routes_of(design, routing, *pair))

    def loads(pairs):
        found = Counter()
        for pair in pairs:
            for route in routes(*pair):
                for hop in route:
                    found[hop] += 1 / len(routes(*pair))
        return found

    def times(pairs):
        busy = loads(pairs)
        return [max([1, *(busy[hop] for hop in routes(*pair)[0])]) for pair in pairs]

    phases = [list(zip(hosts, np.roll(hosts, -by), strict=True)) for by in range(1, len(hosts))]
    flows = [pair for phase in phases for pair in phase]
    shuffles = random_permutations(fabric)
    ends = np.column_stack([shuffles.source, shuffles.destination]).reshape(-1, len(everyone), 2)
    shortest = fabric.distances[np.ix_(fabric.host_switch, fabric.host_switch)].sum()
    values = {
        "max-load": max(loads(flows).values()) * len(everyone) ** 2 / len(flows),
        "hop-bytes": sum(loads(flows).values()),
        "stretch": sum(loads(product(everyone, everyone)).values()) / shortest,
    }
    if routing not in WITHOUT_TABLES:
        values["slowdown"] = np.mean([max(times(phase)) for phase in phases])
        values["bandwidth"] = np.mean([1 / np.array(times([*map(tuple, one)])) for one in ends])
    uniform = loads(product(hosts, hosts))
    return values, sum(uniform.values()) / len(hosts) ** 2, len(hosts) / max(uniform.values())


def scored(design, name):
    objective = OBJECTIVES[name]
    traffic = (
        "uniform"
        if name in ("throughput", "total-throughput", "latency", "flow-bound")
        else "shift:ranks=mapping,flits=1"
    )
    goal = Goal(name, objective, workloads=(Workload(traffic),))
    settings = SETTINGS.model_copy(
        update={"flit_bytes": 1, "cycles": 40_000 if name == "latency" else 2000}
    )
    result = score(design, [goal], Conditions(settings, load=0.01))
    return result.values.get(name, result.reason)


@each_case
@pytest.mark.parametrize("is_placed", [False, True])
def test_each_cell_is_right_or_refused(tmp_path, routing, spec, is_placed):
    design = route_with(load_fabric(spec), routing)
    hosts = np.arange(design.fabric.host_count)
    if is_placed:
        hosts = np.random.default_rng(1).permutation(hosts)[:7]
        design = Design(design.fabric, design.routing, hosts)
    save_design(design, tmp_path)
    found, reloaded = (
        {name: scored(one, name) for name in OBJECTIVES} for one in (design, load_design(tmp_path))
    )
    assert found == reloaded
    refused = {name for name, value in found.items() if isinstance(value, str)}
    simulated = {
        "throughput",
        "total-throughput",
        "latency",
        "completion-time",
        "step-time",
        "flow-bound",
    }
    of_the_fabric = {"lanes", "mean-distance", "diameter", "ports", "cables"}
    values, links, limit = ({}, None, 1) if routing in ADAPTIVE else counted(design, routing, hosts)
    assert refused == OBJECTIVES.keys() - values.keys() - simulated - of_the_fabric, found
    assert all(
        re.search("have no length|has no|does not fit|ndt-ports", found[name]) for name in refused
    )
    assert {name: found[name] for name in values} == pytest.approx(values, rel=1e-5)
    assert 0.1 < found["throughput"] <= 1.0001 * min(1, limit)
    assert found["throughput"] <= found["flow-bound"] <= 1
    assert found["total-throughput"] > 0.85 * found["throughput"]
    assert found["completion-time"] >= 8 * (len(hosts) - 1)
    if links is not None:  # the closed form of an idle network
        assert found["latency"] == pytest.approx(8 + 2 + 2 * (links + 1) + 10 * links, rel=0.08)


@pytest.mark.parametrize("spec", ["dragonfly:a=4,h=2,p=2", "irregular:switches=12,links=20,seed=1"])
@pytest.mark.parametrize("traffic", ["uniform", "permutation"])
def test_valiants_loads_are_those_that_the_simulator_sees(spec, traffic):
    design = route_with(load_fabric(spec), "valiant")
    (point,) = simulate(design, 0.1, SimulationSettings(traffic=traffic, cycles=400_000))
    demand = Workload(traffic).demand_on(design.fabric)
    counted = design.routing.loads_under(demand) * 0.1 / design.fabric.host_count
    assert point.lane_use.sum(axis=1) == pytest.approx(counted, abs=0.007)


@each_case
@pytest.mark.parametrize("more", [1, 4])
def test_every_routing_takes_lanes(tmp_path, routing, spec, more):
    usual = route_with(load_fabric(spec), routing)
    lanes = usual.lanes + more
    if callable(routing):
        design = Design.of(usual.routing.on_lanes(lanes))
    else:
        design = route_with(load_fabric(spec), f"{routing}:lanes={lanes}")
    save_design(design, tmp_path)
    settings = SETTINGS.model_copy(update={"buffer_flits": 16})
    for one in (design, load_design(tmp_path)):
        (point,) = simulate(one, 1, settings)
        assert one.lanes == point.lane_use.shape[1] == lanes and one.fault() is None
        assert not point.deadlock
        used, before = (
            np.count_nonzero(run.lane_use.sum(axis=0))
            for run in (point, *simulate(usual, 1, settings))
        )
        assert used > before or (routing, more) == ("froots", 1), "a layer may have one host"
    if routing not in WITHOUT_TABLES:
        assert is_safe(design) and np.array_equal(design.routing.ports, usual.routing.ports)


def test_spare_lanes_of_a_tree_are_used_on_every_link():
    (point,) = simulate(route_with(load_fabric("fattree:k=4,n=2"), "ftree:lanes=2"), 0.5)
    is_up = load_fabric("fattree:k=4,n=2").channels.source < 4
    assert point.lane_use[is_up].all()


@pytest.mark.parametrize("routing", ["dor:lanes=1", "valiant:lanes=2", "updown:lanes=17"])
def test_too_few_or_too_many_lanes_are_refused(routing):
    with pytest.raises(InputError, match=r"takes from \d+ to 16 lanes"):
        route_with(load_fabric("torus:4x4"), routing)


def test_files_and_run_folders_take_lanes(optnet):
    optnet("route", "torus:4x4", "--time", 1, "--out", "run")
    for routing in ("run:lanes=3", "run/lfts.dump:lanes=3"):
        run = optnet("simulate", "torus:4x4", "--routing", routing, "--load", 0.1, "--json")
        assert run.json["points"][0]["method"]["lanes"] == 3


def test_a_placed_design_keeps_its_fallback_and_its_hardware(tmp_path):
    froots = route_with(load_fabric("torus:4x4"), "froots")
    save_design(Design(froots.fabric, froots.routing, [3, 9], {"link_delay": 50}), tmp_path)
    design = load_design(tmp_path)
    assert np.array_equal(design.routing.fallback(5).ports, froots.routing.fallback(5).ports)
    (point,) = simulate(design, settings=SimulationSettings(traffic="ring:flits=8"))
    assert point.latency == 8 + 2 + 2 * (point.hops + 1) + 50 * point.hops
    with pytest.raises(InputError, match="Did you mean 'buffer_flits'"):
        Design(froots.fabric, froots.routing, hardware={"bufer_flits": 16})
