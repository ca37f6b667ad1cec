import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import InputError, load_design, load_fabric, route_with
from optnet.network.cabling import cable
from optnet.network.groups import as_dragonfly
from optnet.problems.context import ProblemContext
from optnet.problems.dragonfly_lanes.problem import DragonflyLanes, DragonflyOptions
from tests.support import all_routes, is_safe, write_campaign

SMALL = "dragonfly:a=4,h=2,p=2"
SHORT = "[simulation]\nwarmup = 1000\ncycles = 1500"


def shuffled(fabric, seed, groups=None):
    """The first `groups` groups with switches and ports in a random order, and the true groups."""
    rng = np.random.default_rng(seed)
    count = fabric.switch_count if groups is None else int((fabric.switch_groups < groups).sum())
    number, edges = rng.permutation(count), fabric.links[:, ::2]
    truth = np.empty(count, int)
    truth[number] = fabric.switch_groups[:count]
    return cable(
        "dump", [1] * count, rng.permutation(number[edges[edges.max(axis=1) < count]])
    ), truth


def same_partition(one, other):
    return np.array_equal(one[:, None] == one, other[:, None] == other)


def run(optnet, fabric, objectives=("throughput",), problem="", out="o", **search):
    campaign = write_campaign(
        "c.toml", fabric, objectives, f'kind = "dragonfly-lanes"\n{problem}', SHORT, **search
    )
    return optnet("run", campaign, "--out", out, "--jobs", 1, "--json").json


@pytest.mark.parametrize("wiring", ["palmtree", "absolute"])
@pytest.mark.parametrize("h", range(2, 7))
def test_d3r_on_two_lanes_also_in_a_shuffled_dump(h, wiring):
    fabric = load_fabric(f"dragonfly:a={2 * h},h={h},wiring={wiring}")
    dump, truth = shuffled(fabric, h)
    for design in (route_with(fabric, "d3r"), route_with(dump, "d3r")):
        assert design.lanes == 2 and not design.fault() and (h > 2 or is_safe(design))
    assert same_partition(design.fabric.switch_groups, truth)


@given(
    seed=st.integers(0, 999),
    h=st.integers(2, 3),
    wiring=st.sampled_from(["palmtree", "absolute"]),
    groups=st.sampled_from([None, 4, 7]),
)
def test_groups_are_found_with_fewer_groups_and_failed_links(seed, h, wiring, groups):
    failed = 0 if groups == 4 else h
    dump, truth = shuffled(
        load_fabric(f"dragonfly:a={2 * h},h={h},wiring={wiring},failed={failed},seed={seed}"),
        seed,
        groups,
    )
    assert same_partition(as_dragonfly(dump).switch_groups, truth)


@pytest.mark.parametrize(
    "spec", ["torus:6x6", "fattree:k=4,n=3", "regular:switches=36,degree=5", "switch:4", "mesh:7"]
)
def test_other_fabrics_are_told_why_not(spec):
    with pytest.raises(
        InputError, match=r"is no dragonfly: (the best split.* only \d+%|it has a single)"
    ):
        as_dragonfly(load_fabric(spec))


@pytest.mark.parametrize(
    ("routing", "shapes"),
    [
        ("d3r", {"000", "111"}),
        ("dla", {"001"}),
        ("d3r:lanes=4", {"000", "111", "222", "333"}),
        ("d3r-3:lanes=4", {"000", "111", "222"}),
        ("min:lanes=4", {"022", "133"}),
    ],
)
def test_the_lanes_of_each_scheme(routing, shapes):
    design = route_with(load_fabric(SMALL), routing)
    longest = (route for route in all_routes(design).values() if len(route) == 3)
    assert {"".join(str(lane) for *_, lane in route) for route in longest} == shapes and is_safe(
        design
    )


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    lanes=st.integers(2, 5),
    levels=st.sampled_from([4, 16]),
    space=st.sampled_from([{}, {"lane_changes": False}, {"equal_levels": True}]),
    failed=st.sampled_from([0, 0, 3]),
)
@pytest.mark.slow
def test_moves_waste_no_evaluation(seed, lanes, levels, space, failed):
    fabric = f"dragonfly:a=4,h=2,failed={failed},seed={seed}"
    options = DragonflyOptions(
        kind="", fabric=fabric, lanes=lanes, service_levels=max(levels, lanes), **space
    )
    problem, rng = DragonflyLanes(options, ProblemContext()), np.random.default_rng(seed)
    problem.prepare()
    genomes = [*problem.starts(), problem.sample(rng)]
    for _ in range(8):
        genomes.append(problem.mutate(problem.cross(genomes[-1], problem.sample(rng), rng), rng))
    for design in map(problem.decode, genomes):
        assert not design.fault() and (failed or not problem.excess(design))
    assert is_safe(design)
    pair_levels = np.array([design.routing.lane_rule.levels_from(host) for host in range(36)])
    assert "equal_levels" not in space or np.array_equal(pair_levels, pair_levels.T)
    lanes_by_route = [{lane for *_, lane in route} for route in all_routes(design).values()]
    assert "lane_changes" not in space or max(map(len, lanes_by_route)) == 1


@pytest.mark.parametrize("space", ["", "lane_changes = false", "equal_levels = true"])
def test_cpsat_proves_that_two_lanes_are_the_fewest(optnet, monkeypatch, space):
    prepare = DragonflyLanes.prepare

    def without_its_own_bound(problem):
        prepare(problem)
        problem.bounds, problem.is_infeasible = {}, False

    monkeypatch.setattr(DragonflyLanes, "prepare", without_its_own_bound)
    result = run(optnet, SMALL, ["lanes"], f"lanes = 4\n{space}", driver="cpsat", start="random")
    assert (result["status"], result["bound"], result["best"]["objectives"]["lanes"]) == (
        "optimal",
        2,
        2,
    )
    assert (
        run(optnet, SMALL, ["lanes"], f"lanes = 1\n{space}", "p", driver="cpsat")["status"]
        == "infeasible"
    )


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
@pytest.mark.slow
def test_every_driver_beats_the_schemes_in_simulation(optnet, driver):
    goal = "total-throughput"
    result = run(optnet, SMALL, [goal], 'traffic = "hotspot"', driver=driver, evaluations=48)
    assert result["evaluations"] == 48 and result["rejected"] == result["failed"] == 0
    assert result["best"]["objectives"][goal] > max(b[goal] for b in result["baselines"].values())


@pytest.mark.slow
def test_failed_links_give_a_checked_design_and_a_list_of_detours(optnet):
    result = run(optnet, f"{SMALL},failed=2", evaluations=8)
    design = load_design("o")
    names, at, home = (
        design.fabric.switch_names,
        design.fabric.channels.at,
        design.fabric.host_switch,
    )
    bent = {
        (names[home[a]], names[home[b]])
        for (a, b), route in all_routes(design).items()
        if "".join("lg"[int(design.fabric.is_global[at[hop[:2]]])] for hop in route) not in "lgl"
    }
    listed = {tuple(row) for row in csv.reader(Path("o/detours.csv").read_text().splitlines()[1:])}
    assert (
        is_safe(design) and listed == bent and any("detour" in line for line in result["outputs"])
    )


def test_one_lane_both_ways_from_end_to_end(optnet):
    result = run(optnet, SMALL, ["lanes"], "lane_changes = false\nequal_levels = true")
    assert result["best"]["objectives"]["lanes"] == 2
    assert (
        optnet("verify", SMALL, "--lfts", "o/lfts.dump", "--policy", "o/qos-policy.conf").status
        == 0
    )
