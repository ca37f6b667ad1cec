import csv

import numpy as np
import pytest

from benchmarks.fogsim_rows import saturated_rows, simulate_row
from optnet import InputError, SimulationSettings, load_fabric, route_with, simulate
from optnet.simulator.simulation import Simulation
from optnet.simulator.state import NEVER
from tests.support import load_traffic, shared

SMALL = load_fabric("dragonfly:a=4,h=2,p=2")
ADAPTIVE = ["valiant", "ugal", "pb", "ofar", "ofar-l"]
CRAMPED = {"buffer_flits": 16, "global_buffer_flits": 16, "link_delay": 1, "global_link_delay": 2}


def point(routing, load, fabric=SMALL, seed=1, **settings):
    return simulate(route_with(fabric, routing), load, SimulationSettings(**settings), seed=seed)[0]


def flooded(routing, traffic, seed, cycles=3000):
    design = route_with(SMALL, routing)
    router = design.forwarding(SimulationSettings(**CRAMPED, warmup=0, cycles=10**6))
    simulation = Simulation(design.fabric, router, load_traffic(design.fabric, traffic), 1, seed)
    return simulation, simulation.run_until(cycles)


def test_ofar_deadlocks_without_its_escape():
    routing = "ofar:lanes=1,escape=none,congestion=none"
    assert route_with(SMALL, routing).fault() == "can deadlock"
    for seed in range(10):
        _, ring = flooded(routing, "uniform", seed, 20_000)
        channels, links = SMALL.channels, [member.channel for member in ring]
        assert ring and (channels.target[links] == np.roll(channels.source[links], -1)).all()


@pytest.mark.parametrize("escape", ["embedded", "embedded,ways=1", "physical", "tree"])
@pytest.mark.parametrize(
    "variant", ["ofar:trigger=granted", "ofar:trigger=busy", "ofar-l:policy=current"]
)
def test_each_escape_delivers_every_packet(variant, escape):
    routing = f"{variant},lanes={1 + (escape != 'physical')},escape={escape},congestion=none"
    assert route_with(SMALL, routing).fault() is None
    for seed in range(12):
        simulation, ring = flooded(routing, ("uniform", "adv+1", "adv+2")[seed % 3], seed)
        simulation.state.sources.hosts["next_creation"] = NEVER
        assert not ring and not simulation.run_until(60_000)
        (counters,) = simulation.state.counters
        assert counters["created"] == counters["delivered"] > 500
        assert simulation.point([]).escape_hops > 0


@pytest.mark.parametrize("routing", ["valiant", "ugal", "pb"])
def test_rising_lanes_deliver_every_packet(routing):
    for seed, traffic in enumerate(("uniform", "adv+1", "hotspot")):
        simulation, ring = flooded(routing, traffic, seed)
        simulation.state.sources.hosts["next_creation"] = NEVER
        assert not ring and not simulation.run_until(100_000)
        (counters,) = simulation.state.counters
        assert counters["created"] == counters["delivered"] > 100


@pytest.mark.parametrize(
    ("routing", "longest"), [("valiant", 5), ("ugal", 5), ("pb", 5), ("ofar", 8), ("ofar-l", 6)]
)
def test_misrouting_lifts_the_minimal_limit_on_paths_of_bounded_length(routing, longest):
    found = point(routing, 0.2, traffic="adv+1")
    assert found.accepted == pytest.approx(0.2, rel=0.04), "minimal routes carry 1/8"
    assert found.globally_misrouted > 1 - 0.125 / 0.2 and found.escape_hops == 0
    assert 3 < found.longest_path <= longest


def test_valiant_misroutes_all_but_those_that_draw_their_own_target():
    # Of the eight other groups, one is the destination's.
    assert point("valiant", 0.2, traffic="adv+1").misrouted == pytest.approx(7 / 8, abs=0.01)


@pytest.mark.parametrize("routing", ADAPTIVE[1:])
def test_an_idle_network_is_crossed_minimally(routing):
    found, minimal = point(routing, 0.005, cycles=40_000), point("min", 0.005, cycles=40_000)
    assert found.misrouted < 0.05 and found.latency == pytest.approx(minimal.latency, rel=0.05)


@pytest.mark.parametrize("congestion", ["base", "escape"])
def test_congestion_management_keeps_packets_off_the_ring(congestion):
    flooded_with = {"traffic": "adv+2", "global_buffer_flits": 32, "global_link_delay": 10}
    plain, managed = (
        point(f"ofar:lanes=2,congestion={kind}", 1, **flooded_with) for kind in ("none", congestion)
    )
    assert managed.escape_hops < 0.8 * plain.escape_hops


@pytest.mark.parametrize("routing", ["ofar", "ofar-l", "ofar:lanes=8"])
def test_ofar_does_not_collapse_past_saturation_by_default(routing):
    assert point(routing, 1, warmup=8000, cycles=3000).accepted > 0.4
    ours, minimal = (point(name, (), traffic="all-to-all") for name in (routing, "min"))
    assert ours.completion_time < 1.2 * minimal.completion_time


def test_a_change_of_traffic_shows_in_the_timeline():
    design = route_with(SMALL, "ofar")
    settings = SimulationSettings(global_link_delay=100)
    (found,) = simulate(design, 0.2, settings, next_traffic="adv+1", change_at=3000)
    before, after = found.timeline.cycle < 3000, found.timeline.cycle > 5000
    assert found.timeline.misrouted[after].mean() > 0.3 > found.timeline.misrouted[before].mean()
    assert found.timeline.accepted.mean() == pytest.approx(found.accepted)


def test_saturation_agrees_with_fogsim():
    """OFAR within the README's 1%, and the others within the manual's ranges, rounded up."""
    table = csv.DictReader(shared("simulators/fogsim.csv").read_text().splitlines())
    rows = [row for row in saturated_rows(table) if row["h"] == "2"]
    claimed = {"OFAR": 0.01, "OFAR-L": 0.01, "VAL": 0.025, "PB": 0.05, "MIN": 0.095}
    assert len(rows) > 10
    for row in rows:
        tolerance = claimed[row["routing"]]
        assert simulate_row(row).accepted == pytest.approx(float(row["accepted"]), rel=tolerance)


@pytest.mark.parametrize(
    ("fabric", "routing", "words"),
    [
        ("torus:8x8", "ofar", "dragonfly"),
        ("dragonfly:a=4,h=2,p=2", "ofar:locl=5", "local"),
        ("dragonfly:a=4,h=2,p=2", "ofar:local=101", "at most 100"),
        ("dragonfly:a=4,h=2,p=2", "ofar:escape=physical,congestion=escape", "congestion=base"),
    ],
)
def test_what_cannot_be_routed_adaptively_is_refused(fabric, routing, words):
    with pytest.raises(InputError, match=words):
        route_with(load_fabric(fabric), routing)
