from pathlib import Path

import pytest

from optnet import SimulationSettings, load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.workflows.reconfigure.costs import ManagerCosts
from optnet.workflows.reconfigure.experiment import Experiment
from optnet.workflows.reconfigure.failure import failure_of
from tests.support import all_routes

CRAMPED = SimulationSettings(warmup=400, cycles=400, buffer_flits=16, link_delay=2)
HASTY = ManagerCosts(detection_cycles=100, step_cycles=0.05, block_cycles=40)


def stressed(seed, method, before="updown", final="updown"):
    """Saturated, with buffers of two packets."""
    fabric = load_fabric(f"irregular:switches=16,links=28,hosts=2,seed={seed}")
    switch = method == "froots" or seed % 3 == 0
    failure = failure_of(
        fabric, None if switch else 1 + seed % 4, "random" if switch else None, seed
    )
    return Experiment(route_with(fabric, before).tables, failure, final, CRAMPED, HASTY, seed).run(
        method, 0.6
    )


@pytest.mark.parametrize(
    "case",
    [
        ("static",),
        ("provisional",),
        ("overlapping",),
        ("overlapping", "lash", "lash"),
        ("froots", "froots"),
    ],
    ids="-".join,
)
@pytest.mark.slow
def test_no_method_deadlocks_or_loses_count_in_100_failures(case):
    outcomes = [stressed(seed, *case) for seed in range(100)]
    for outcome in outcomes:
        assert not outcome.waiting_cycle and outcome.injected == outcome.delivered + outcome.dropped
        after = outcome.history.cycle > outcome.cycles_to_valid_routes + 300
        assert (
            not outcome.history.dropped[after].any() and outcome.history.delivered[after].sum() > 0
        )
    assert sum(outcome.dropped > 0 for outcome in outcomes) > 60


def test_the_careless_control_deadlocks():
    assert sum(bool(stressed(seed, "careless").waiting_cycle) for seed in range(100)) >= 3


def test_drops_are_the_traffic_of_the_dead_link():
    fabric = load_fabric("torus:4x4")
    design, failure = route_with(fabric, "updown").tables, failure_of(fabric, 1, None, 5)
    (link,) = set(map(tuple, fabric.links.tolist())) - set(
        map(tuple, failure.remains.links.tolist())
    )
    pairs = sum(
        any(hop[:2] in (link[:2], link[2:]) for hop in route)
        for route in all_routes(design).values()
    )
    costs = ManagerCosts(detection_cycles=200_000, step_cycles=0, block_cycles=0)
    outcome = Experiment(design, failure, "updown", SimulationSettings(), costs).run("static", 0.1)
    assert pairs and outcome.dropped == pytest.approx(pairs * 0.1 / 16 / 8 * 200_000, rel=0.08)


def test_the_three_methods_on_64_switches(optnet):
    outcome = optnet(
        "reconfigure",
        "irregular:switches=64,links=128",
        "--fail-links",
        2,
        "--plot",
        "p.svg",
        "--csv",
        "c.csv",
        "--json",
    )
    static, provisional, overlapping = outcome.json["methods"].values()
    assert provisional["cycles_to_valid_routes"] < static["cycles_to_valid_routes"] / 2
    assert provisional["cycles_to_final_routes"] > static["cycles_to_final_routes"]
    assert overlapping["stopped_cycles"] == 0 < static["stopped_cycles"]
    rows = [line.split(",") for line in Path("c.csv").read_text().splitlines()]
    lowest = {
        name: min(float(row[2]) for row in rows if row[0] == name)
        for name in ("static", "overlapping")
    }
    assert lowest["static"] == 0 and lowest["overlapping"] > 0.5 * outcome.json["load"]
    assert outcome.json["dropped"] == static["dropped"] and Path("p.svg").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--method", "statik"], "Did you mean 'static'"),
        (["--fail-links", 99], "would split"),
        (["--fail-switch", "S99"], "no switch is named"),
        (["--method", "froots"], "--fail-switch"),
        (["--routing", "minhop"], "safe"),
        (["--final", "lash"], "only to updown"),
        (["--step-cycles", -1], "--step-cycles"),
        (["--traffic", "all-to-all"], "trace"),
    ],
)
def test_bad_requests(optnet, flags, words):
    assert optnet("reconfigure", "torus:5x5", *flags).refused(words)


def test_a_run_folder_gives_the_fabric_and_the_routing_before_the_failure(optnet):
    save_design(route_with(load_fabric("torus:5x4"), "lash"), Path("run"))
    flags = "--method", "static", "--warmup", 200, "--cycles", 100, "--json"
    of_run = optnet("reconfigure", "run", *flags).json
    assert of_run == optnet("reconfigure", "torus:5x4", "--routing", "lash", *flags).json
    assert of_run["lanes"] > optnet("reconfigure", "torus:5x4", *flags).json["lanes"]
