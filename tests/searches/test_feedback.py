"""What the drivers learn from simulations, and the controls that they are held against."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from benchmarks.common import measure_on_seeds
from optnet import SimulationSettings, load_fabric, route_with, run_campaign, simulate
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.evaluators.blocking import blocking_figures
from optnet.problems.dragonfly_lanes.assignment import unpack
from optnet.routing.trees import pair_demand
from optnet.searches.screening import Screen
from tests.support import is_safe, journal, load_traffic, write_campaign

DRAGONFLY = {"kind": "dragonfly-lanes", "fabric": "dragonfly:a=4,h=2,p=2", "lanes": 4}
SHORT = SimulationSettings(warmup=750, cycles=750, global_link_delay=100)


def prepared(problem):
    tables = {"problem": problem, "objective": [{"name": "throughput"}]}
    (problem := make_plan(source_of(tables)).problem).prepare()
    return problem


def test_incast_is_a_share_of_the_hosts_that_sends_only_to_the_hot_ones():
    pattern = load_traffic(load_fabric("torus:4x4,hosts=2"), "incast:percent=25,hosts=2")
    rates = np.array([pattern.flows(source)[1] for source in range(32)])
    senders, hot = np.nonzero(np.isclose(rates, 0.5))
    assert (len(set(senders)), len(set(hot))) == (8, 2) and not set(senders) & set(hot)
    assert np.allclose(np.delete(rates, senders, axis=0), 1 / 32)


def test_packets_wait_for_the_one_link_that_all_need(tmp_path):
    (tmp_path / "m.csv").write_text("source,destination,weight\n0,4,1\n1,5,1\n5,0,0.2\n")
    design = route_with(load_fabric("mesh:3,hosts=2"), "updown")
    (point,) = simulate(design, 0.35, SimulationSettings(traffic=str(tmp_path / "m.csv")))
    assert np.flatnonzero(point.lane_waits).tolist() == [design.route(0, 4)[0].channel]


@pytest.mark.slow
def test_aimed_moves_isolate_an_incast_that_stays_which_random_moves_do_not():
    problem = DRAGONFLY | {"lane_changes": False, "traffic": "incast:seed=1"}
    tables = {"problem": problem, "objective": [{"name": "total-throughput"}]}
    aimed, blind, d3r = (
        run_campaign(tables | {"search": search}, jobs=1).best.objectives["total-throughput"]
        for search in (
            {"evaluations": 64, "aim": 0.5},
            {"evaluations": 64, "aim": 0},
            {"evaluations": 1},
        )
    )
    assert aimed > 1.4 * d3r and aimed > 1.1 * blind


@pytest.mark.slow
def test_a_gain_under_incast_holds_wherever_the_hot_host_is():
    problem = DRAGONFLY | {"lanes": 2, "traffic": "incast"}
    tables = {"problem": problem, "objective": [{"name": "total-throughput"}]}
    design = run_campaign(tables | {"search": {"evaluations": 64}}, jobs=1).design
    moving = SimulationSettings(traffic="incast:seed={seed}")
    searched, scheme = (
        np.mean(measure_on_seeds(one, "total-throughput", moving, 0, range(101, 111)))
        for one in (design, route_with(design.fabric, "min"))
    )
    assert searched > 1.05 * scheme


@pytest.mark.parametrize(
    "options",
    [
        DRAGONFLY | {"fabric": "dragonfly:a=3,h=1"},
        DRAGONFLY | {"fabric": "dragonfly:a=3,h=1", "lane_changes": False},
        {"kind": "lash-layers", "fabric": "torus:5x3", "lanes": 4},
        {"kind": "ndt-ports", "fabric": "ndt:3x2", "per_node": True},
    ],
)
def test_an_aimed_move_is_safe(options):
    problem, rng = prepared(options), np.random.default_rng(1)
    genome, seen = problem.sample(rng), set()
    waits = simulate(problem.decode(genome), 1, SHORT)[0].lane_waits
    for _ in range(8):
        genome = problem.aim(genome, waits, rng)
        seen.add(genome.tobytes())
        assert is_safe(problem.decode(genome))
    assert len(seen) > 2


@pytest.mark.parametrize(("switch", "traffic"), [("fifo", "uniform"), ("voq", "hotspot")])
def test_the_cheap_models_go_with_the_simulator(switch, traffic):
    problem, rng = prepared(DRAGONFLY), np.random.default_rng(1)
    problem._switch, settings = (
        switch,
        SHORT.model_copy(update={"switch": switch, "traffic": traffic}),
    )
    genomes = [problem.sample(rng) for _ in range(90)]
    designs, demand = list(map(problem.decode, genomes)), pair_demand(problem.fabric)
    figures = [blocking_figures(one.tables, demand, switch == "voq") for one in designs]
    accepted = np.array([simulate(one, 1, settings)[0].accepted for one in designs])
    screen = Screen([])
    for one, value in zip(figures[:50], accepted, strict=False):
        screen.learn(one, (0, -value))
    assert accepted[50:][screen.choose(figures[50:], 8)].mean() > np.quantile(accepted[50:], 0.7)

    def blocking(genome):
        features, lanes = unpack(genome)
        counts = [len(np.unique(row)) - 1 for row in lanes[:, 0]]
        return problem._blocking[range(4), features, counts].sum()

    assert spearmanr(list(map(blocking, genomes)), accepted).statistic < -0.5


@given(st.lists(st.integers(0, 12), min_size=1, max_size=20), st.integers(1, 8))
def test_the_screen_takes_no_design_twice_while_there_are_others(children, count):
    screen = Screen([[[n, n % 3], [0, n]] for n in range(8)])
    chosen = [children[n] for n in screen.choose([np.array([n, n % 3]) for n in children], count)]
    novel = set(children) - set(range(8))
    assert len(chosen) == min(count, len(children))
    assert len(set(chosen) & novel) == min(count, len(novel))


@pytest.mark.parametrize("goals", [("lanes", "max-load"), ("max-load", "lanes")])
def test_cpsat_proves_ranked_objectives_one_after_the_other(goals):
    campaign = {
        "problem": {"kind": "lash-layers", "fabric": "torus:4"},
        "objective": [{"name": name} for name in goals],
    }
    solved, listed = (
        run_campaign(campaign | {"search": {"driver": driver, "start": "random"} | budget}, jobs=1)
        for driver, budget in (("cpsat", {"rounds": 1}), ("exhaustive", {"evaluations": 10**4}))
    )
    assert (solved.status, solved.evaluations, listed.status) == ("optimal", 1, "optimal")
    assert solved.best.objectives == listed.best.objectives


def test_the_control_of_a_comparison_starts_and_improves_as_its_rivals_do(optnet):
    write_campaign("c.toml", "torus:5x4", ["max-load"], "effort = 0.02", evaluations=3)
    optnet("compare", "c.toml", "--drivers", "genetic", "--seeds", 2, "--out", "c")
    assert journal("c/random-1") == journal("c/genetic-1")
    write_campaign("c.toml", "torus:5x4", ["max-load"], driver="random", evaluations=3)
    optnet("run", "c.toml", "--out", "plain")
    assert journal("plain")[0] != journal("c/random-1")[0]
