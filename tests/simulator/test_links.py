"""A link belongs to the fabric: neither a routing's name nor a file's format changes it."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import (
    Design,
    InputError,
    SimulationSettings,
    load_design,
    load_fabric,
    route_with,
    run_campaign,
    simulate,
)
from optnet.designs.archive import save_design
from optnet.network.groups import channels_between_groups
from optnet.simulator.link_model import link_delays, link_model
from optnet.simulator.simulation import Simulation
from optnet.traffic.model import trace_of
from tests.support import fabrics, walk

QUICK = ("--load", 0.05, "--warmup", 300, "--cycles", 600, "--json")


def point_of(optnet, fabric, routing, *flags):
    return optnet("simulate", fabric, "--routing", routing, *QUICK, *flags).json["points"][0]


def line_with(**attributes):
    graph = nx.Graph()
    graph.add_edge("a", "b", **attributes)
    return load_fabric(graph)


@pytest.mark.parametrize("flags", [(), ("--global-link-delay", 100)], ids=["alike", "long"])
@pytest.mark.parametrize(
    ("spec", "routing"),
    [
        ("dragonfly:a=3,h=1,p=2", "lash"),
        ("dragonfly:a=3,h=1,p=2", "min"),
        ("hyperx:4x4", "lash"),
        ("hyperx:4x4", "valiant"),
        ("dragonfly+:groups=3,leaves=2", "updown"),
    ],
)
def test_a_spec_and_its_file_have_one_latency(optnet, spec, routing, flags):
    optnet("convert", spec, "same.graphml")
    from_spec, from_file = (
        point_of(optnet, one, routing, *flags) for one in (spec, "same.graphml")
    )
    assert from_file["latency"] == from_spec["latency"]


@pytest.mark.parametrize("traffic", ["tornado", "neighbour"])
@pytest.mark.parametrize("spec", ["torus:5x4,hosts=2", "mesh:3x2x4", "torus:3x3", "hyperx:4x4"])
def test_a_spec_and_its_file_have_one_pattern(optnet, spec, traffic):
    optnet("convert", spec, "same.graphml")
    from_spec, from_file = (
        point_of(optnet, one, "dor", "--traffic", traffic) for one in (spec, "same.graphml")
    )
    assert (from_file["latency"], from_file["hops"]) == (from_spec["latency"], from_spec["hops"])


def test_a_routings_name_makes_no_link_long(optnet):
    for routing in ("lash", "min"):
        point = point_of(optnet, "hyperx:4x4", routing, "--load", 0.01)
        at_zero_load = 8 + 2 + 2 * (point["hops"] + 1) + 10 * point["hops"]
        assert point["latency"] == pytest.approx(at_zero_load, rel=0.05)


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ("dragonfly:a=4,h=2,p=2", 9 * 8 // 2),
        ("dragonfly+:groups=3,leaves=2", 2 * 3),
        ("fattree:k=2,n=3", 0),
        ("torus:5x5", 0),
    ],
)
def test_global_links_are_those_between_the_groups_of_the_cabling(spec, count):
    assert channels_between_groups(load_fabric(spec)).sum() == 2 * count


@given(fabric=fabrics(), data=st.data(), switch=st.sampled_from(["voq", "fifo"]))
def test_a_packet_takes_the_delays_of_its_own_links(fabric, data, switch):
    count, host = len(fabric.links), st.integers(0, fabric.host_count - 1)
    delays = data.draw(st.lists(st.integers(1, 400), min_size=count, max_size=count))
    by_port = {}
    for (a, port_a, b, port_b), delay in zip(fabric.links.tolist(), delays, strict=True):
        by_port[a, port_a] = by_port[b, port_b] = delay
    design = route_with(fabric.with_delays(delays), "lash")
    source, destination = data.draw(host), data.draw(host)
    hops = walk(design, source, destination)
    trace = trace_of(np.array([source]), np.array([destination]), 1, np.empty(0))
    router = design.forwarding(SimulationSettings(switch=switch, node_rate=0))
    expected = 8 + 2 + 2 * (len(hops) + 1) + sum(by_port[hop[:2]] for hop in hops)
    assert Simulation(design.fabric, router, trace, 0, 1).run().latency == expected


def test_hundreds_of_different_delays_lose_no_credit():
    fabric = load_fabric("torus:12x12")
    fabric = fabric.with_delays(1 + np.arange(len(fabric.links)))
    settings = SimulationSettings(traffic="neighbour", warmup=2000, cycles=6000)
    (point,) = simulate(route_with(fabric, "dor"), 0.5, settings)
    assert point.accepted == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize("delay", [10, 40, 100, 900])
def test_a_long_links_buffer_lets_it_run_at_its_full_rate(delay):
    design = route_with(line_with(delay=delay), "minhop")
    (point,) = simulate(design, 1, SimulationSettings(traffic="neighbour", cycles=40_000))
    assert point.accepted == pytest.approx(1, abs=0.03)


def test_a_buffer_grows_to_512_flits_at_100_cycles():
    for delay, flits in {1: 128, 10: 128, 55: 320, 100: 512}.items():
        links = link_model(line_with(delay=delay), SimulationSettings(), 2, 2)
        assert links.buffer_flits.tolist() == [flits // 2] * 2
    given = link_model(line_with(delay=100), SimulationSettings(buffer_flits=16), 2, 2)
    assert given.buffer_flits.tolist() == [16, 16]


@pytest.mark.parametrize(
    ("attributes", "cycles"),
    [
        ({"delay": 40}, 20),
        ({"Latency": "0.04 us"}, 20),
        ({"latency (us)": 0.04}, 20),
        ({"delay_cycles": 40}, 40),
        ({"length": 8}, 20),
        ({"cable_length_cm": 800}, 20),
        ({"length": 100, "delay_ns": 40}, 20),
        ({"delay": 0}, 1),
        ({"weight": 40}, 10),
    ],
)
def test_a_graph_gives_delays_as_times_cycles_or_lengths(attributes, cycles):
    settings = SimulationSettings(cycle_ns=2)
    assert link_delays(line_with(**attributes), settings).tolist() == [cycles] * 2


@pytest.mark.parametrize("attributes", [{"delay": -1}, {"delay": "slow"}, {"length": "3 yards"}])
def test_a_delay_that_cannot_be_read_is_refused(attributes):
    with pytest.raises(InputError, match="edge 'a' to 'b'"):
        line_with(**attributes)


def test_anynets_latencies_are_cycles_and_survive_a_conversion(optnet):
    Path("line.anynet").write_text("router 0 node 0 router 1 37\nrouter 1 node 1 router 2 5\n")
    optnet("convert", "line.anynet", "line.graphml")
    optnet("convert", "line.graphml", "again.anynet")
    for name in ("line.anynet", "line.graphml", "again.anynet"):
        delays = link_delays(load_fabric(name), SimulationSettings(cycle_ns=3))
        assert delays.tolist() == [37, 37, 5, 5]
    assert "cannot hold the links' delays" in optnet("convert", "line.anynet", "line.net").err


def test_a_given_link_delay_wins_also_after_it_is_stored():
    fabric = line_with(delay=70)
    for settings, cycles in [(SimulationSettings(), 70), (SimulationSettings(link_delay=10), 10)]:
        stored = SimulationSettings(**settings.model_dump())
        assert link_delays(fabric, settings)[0] == link_delays(fabric, stored)[0] == cycles


def test_delays_stay_with_their_links(tmp_path):
    ring = load_fabric("torus:5")
    ring = ring.with_delays([20, 30, 40, 50, 60])
    settings = SimulationSettings()

    def by_link(fabric):
        return link_delays(fabric, settings)[fabric.link_channels].tolist()

    assert by_link(ring.without_links([1])) == [20, 40, 50, 60]
    first, second, *rest = ring.links.tolist()
    shortcut = [*first[:2], *second[2:]]
    assert by_link(ring.with_links([shortcut, *rest])) == [10, 40, 50, 60]
    for routing in ("lash", "ugal"):
        moved = route_with(load_fabric("torus:5"), routing).on_fabric(ring)
        save_design(moved, tmp_path)
        assert by_link(load_design(tmp_path).fabric) == [20, 30, 40, 50, 60]


def test_a_flag_goes_before_a_stored_designs_buffers(optnet):
    problem = {"kind": "parameters", "fabric": "torus:4", "routing": "dor"}
    tables = {
        "problem": problem | {"parameters": {"flits": [64]}},
        "objective": [{"name": "lanes"}],
        "simulation": {"buffer_flits": "{flits}", "router_delay": 5},
    }
    run_campaign(tables, "run", jobs=1)
    own, flagged = (
        optnet("simulate", "run", *QUICK, *flags, "--csv", "row.csv", "--replace")
        and np.genfromtxt("row.csv", delimiter=",", names=True)
        for flags in ((), ("--buffer-flits", 8))
    )
    assert (own["buffer_flits"], own["router_delay"]) == (64, 5)
    assert (flagged["buffer_flits"], flagged["router_delay"]) == (8, 5)


def test_settings_in_python_go_before_a_designs_buffers():
    plain = route_with(load_fabric("torus:4"), "dor")
    roomy = Design(None, plain.routing, hardware={"buffer_flits": 256})
    cramped = SimulationSettings(buffer_flits=8, cycles=2000)
    assert simulate(roomy, 1, cramped)[0].accepted == simulate(plain, 1, cramped)[0].accepted


def run_on(fabric, objective, **simulation):
    problem = {"kind": "parameters", "fabric": fabric, "routing": "dor", "parameters": {"n": [1]}}
    tables = {"problem": problem, "objective": [{"name": objective}], "simulation": simulation}
    return run_campaign(tables, jobs=1)


@pytest.mark.parametrize("delay", [1000, 10_000])
def test_a_run_is_long_enough_for_packets_to_cross_long_links(delay):
    links = 63 / 24  # between two of eight switches in a line, in the mean
    found = run_on("mesh:8", "latency", link_delay=delay).best.objectives["latency"]
    assert found == pytest.approx(links * (delay + 2) + 12, rel=0.02)
    (point,) = simulate(
        route_with(load_fabric("mesh:8"), "dor"), 0.1, SimulationSettings(link_delay=delay)
    )
    assert point.latency == pytest.approx(found, rel=0.03)
    throughput = run_on("mesh:8", "throughput", link_delay=delay).best.objectives["throughput"]
    assert throughput == pytest.approx(1 / 2, rel=0.02)


def test_a_latency_past_saturation_is_called_unsteady():
    assert "no steady value" in "".join(run_on("mesh:8", "latency", load=0.9).notes)
    assert "no steady value" not in "".join(run_on("mesh:8", "latency", load=0.2).notes)


def test_a_campaign_keeps_the_delays_that_a_specs_fabric_was_given():
    result = run_on(load_fabric("mesh:2").with_delays([100]), "latency", traffic="neighbour")
    assert result.best.objectives["latency"] == pytest.approx(8 + 2 + 4 + 100, rel=0.01)


def test_a_stored_designs_link_delay_goes_into_its_file(optnet):
    problem = {"kind": "parameters", "fabric": "mesh:2", "parameters": {"delay": [40]}}
    tables = {"problem": problem, "objective": [{"name": "lanes"}]}
    run_campaign(tables | {"simulation": {"link_delay": "{delay}"}}, "run", jobs=1)
    for name, flags, delay in [
        ("a.graphml", [], 40),
        ("b.anynet", [], 40),
        ("c.anynet", ["--link-delay", 7], 7),
    ]:
        optnet("convert", "run", name, *flags)
        assert link_delays(load_fabric(name), SimulationSettings()).tolist() == [delay] * 2
    assert "other settings" not in optnet("simulate", "run", *QUICK).err
