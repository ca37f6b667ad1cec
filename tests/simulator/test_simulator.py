import csv
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.booksim_rows import simulate_row, usable_rows
from optnet import Design, InputError, SimulationSettings, load_fabric, route_with, simulate
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import lane_rule, uniform_ports
from optnet.simulator.saturation import peak_throughput
from optnet.simulator.simulation import Simulation
from optnet.simulator.state import ANY_LANE, NONE
from optnet.traffic.model import trace_of
from tests.support import fabrics, load_traffic, shared, walk


def point(spec, routing, load, seed=1, **settings):
    design = route_with(load_fabric(spec), routing)
    return simulate(design, load, SimulationSettings(**settings), seed=seed)[0]


def start(design, traffic, load=0.0, seed=1, **settings):
    return Simulation(
        design.fabric, design.forwarding(SimulationSettings(**settings)), traffic, load, seed
    )


@st.composite
def hardware(draw):
    flits = draw(st.integers(1, 9))
    return {
        "packet_flits": flits,
        "buffer_flits": flits * draw(st.integers(1, 4)),
        "link_delay": draw(st.sampled_from([1, 3, 10, 300])),
        "router_delay": draw(st.integers(0, 3)),
        "input_speedup": draw(st.integers(1, 3)),
    }


@given(
    fabric=fabrics(),
    settings=hardware(),
    load=st.floats(0.05, 1),
    engine=st.sampled_from(["lash", "minhop"]),
)
def test_packets_and_credits_are_conserved(fabric, settings, load, engine):
    simulation = start(
        route_with(fabric, engine), load_traffic(fabric, "uniform"), load, switch="fifo", **settings
    )
    state, lanes = simulation.state, simulation.wiring.lanes
    network, capacity = state.network, settings["buffer_flits"] // settings["packet_flits"]
    for until in (7, 60, 333, 900):
        simulation.advance(until)
        held = np.zeros(len(network.buffers), int)
        for buffer, packet in enumerate(network.buffers["head"]):
            while packet != NONE:
                held[buffer], packet = held[buffer] + 1, network.packets["next"][packet]
        at_hosts = (state.sources.hosts["packet"] != NONE).sum()
        assert (
            state.counters["created"][0] == state.counters["delivered"][0] + held.sum() + at_hosts
        )
        returning = Counter(
            network.credits["buffer"][first + (index & mask)]
            for *_, first, mask, read, written in network.link_types.tolist()
            for index in range(read, written)
        )
        for port in [
            *simulation.wiring.channel_ports,
            *range(state.timing.first_host, len(network.ports)),
        ]:
            for lane in range(lanes):
                sender, receiver = port * lanes + lane, network.ports["peer"][port] * lanes + lane
                assert (
                    network.buffers["credits"][sender] + returning[sender] + held[receiver]
                    == capacity
                )


@given(fabric=fabrics(), settings=hardware())
def test_a_safe_routing_delivers_every_packet(fabric, settings):
    simulation = start(
        route_with(fabric, "lash"), load_traffic(fabric, "all-to-all:flits=20"), **settings
    )
    assert simulation.run().completion_time > 0
    packets = fabric.host_count * (fabric.host_count - 1) * -(-20 // settings["packet_flits"])
    assert simulation.state.counters["delivered"][0] == packets


@given(settings=hardware(), source=st.integers(0, 71), destination=st.integers(0, 71))
def test_zero_load_latency_is_exact(settings, source, destination):
    design = route_with(load_fabric("dragonfly:a=4,h=2,p=2"), "min")
    fabric, hops = design.fabric, walk(design, source, destination)
    remote = sum(fabric.is_global[fabric.channels.at[switch, port]] for switch, port, _ in hops)
    links = 100 * remote + settings["link_delay"] * (len(hops) - remote)
    expected = settings["packet_flits"] + 2 + settings["router_delay"] * (len(hops) + 1) + links
    trace = trace_of(np.array([source]), np.array([destination]), 1, np.empty(0), earliest=10**6)
    result = start(design, trace, node_rate=0, global_link_delay=100, **settings).run()
    assert (result.latency, result.latency_percentile(50)) == (
        expected,
        pytest.approx(expected, rel=0.004),
    )
    assert result.completion_time == 10**6 + expected


def test_open_traffic_has_the_same_zero_load_latency():
    result = point("torus:8", "dor", 0.0005, traffic="neighbour", cycles=200_000)
    assert result.latency_percentile(0) == result.latency_percentile(90) == 8 + 2 + 2 * 2 + 10


def test_messages_wait_for_each_other(tmp_path):
    """Each packet takes 12 cycles through one switch, and follows the one before it by 8."""
    (tmp_path / "t.csv").write_text(
        "id,source,destination,flits,after,delay\nsum,2,0,8,a b,100\na,0,2,24,,\nb,1,3,8,,\n"
    )
    assert (
        point("switch:4", "minhop", (), traffic=str(tmp_path / "t.csv")).completion_time
        == 28 + 100 + 12
    )


@pytest.mark.parametrize(("ports", "limit"), [(2, 0.75), (4, 0.655), (16, 0.601)])
def test_head_of_line_limit(ports, limit):
    """Karol, Hluchyj and Morgan's saturation throughput of an input-queued switch."""
    result = point(f"switch:{ports}", "minhop", 1, packet_flits=1, cycles=50_000, switch="fifo")
    assert result.accepted == pytest.approx(limit, abs=0.006) and not result.steady


def test_lanes_and_input_speedup_lessen_blocking():
    fabric = load_fabric("switch:16")
    one_class, four_lanes = np.zeros(16), np.full((1, 1, 1), 3)
    rule = lane_rule(one_class, np.zeros((1, 1)), uniform_ports(fabric), four_lanes, [ANY_LANE])
    design = Design.of(TableRouting(fabric, route_with(fabric, "minhop").routing.ports, rule))
    plain, faster = (
        simulate(design, 1, SimulationSettings(switch="fifo", input_speedup=n))[0] for n in (1, 4)
    )
    assert plain.accepted > 0.7 and faster.accepted > plain.accepted + 0.05


def test_minimal_routing_under_adversarial_traffic():
    assert point("dragonfly:a=8,h=4,p=4", "min", 0.1, traffic="adv+1").accepted == pytest.approx(
        1 / 32, rel=0.02
    )


@given(fabric=fabrics(), engine=st.sampled_from(["lash", "updown"]))
def test_the_channel_load_bound(fabric, engine):
    design = route_with(fabric, engine)
    bound = min(1, fabric.host_count / design.peak_load())
    settings = SimulationSettings(cycles=40_000)
    below, above = simulate(design, [0.4 * bound, min(1, 1.3 * bound)], settings)
    expected = design.channel_loads * below.offered / fabric.host_count
    assert below.keeps_up and np.allclose(below.lane_use.sum(axis=1), expected, atol=0.04)
    assert above.lane_use.sum(axis=1).max() <= 1.001
    assert np.nanmin(above.accepted_by_source) <= 1.03 * bound


@pytest.mark.parametrize(("switch", "lag"), [("fifo", 0), ("voq", 7)])
def test_credits_limit_a_long_link(switch, lag):
    """One packet of buffer: the next can start only after the round trip."""
    result = point(
        "mesh:2",
        "dor",
        1,
        traffic="neighbour",
        buffer_flits=8,
        link_delay=49,
        cycles=20_000,
        switch=switch,
    )
    assert result.accepted == pytest.approx(8 / (2 * 49 + 2 + lag), rel=0.02)


def test_deadlock_is_reported_with_its_cycle():
    design = route_with(load_fabric("torus:8"), "minhop")
    (result,) = simulate(design, 1, SimulationSettings(traffic="tornado", buffer_flits=16))
    channels, ring = design.fabric.channels, [member.channel for member in result.waiting_cycle]
    assert result.deadlock and len(ring) == 8 and not result.steady
    assert np.array_equal(channels.target[ring], np.roll(channels.source[ring], -1))


def test_deadlock_in_one_corner_and_in_a_trace(tmp_path):
    flows = [(x, (x + 3) % 8) for x in range(8)] + [(8, 9)]
    for column, amount in (("weight", 1), ("flits", 4000)):
        (tmp_path / "t.csv").write_text(
            f"source,destination,{column}\n" + "".join(f"{a},{b},{amount}\n" for a, b in flows)
        )
        result = point(
            "torus:8x3",
            "minhop",
            1 if amount == 1 else (),
            traffic=str(tmp_path / "t.csv"),
            buffer_flits=16,
        )
        assert (
            result.deadlock and result.accepted_by_source[8] > 0 and result.completion_time is None
        )


def test_intervals_cover_the_truth():
    runs = [point("torus:4x4", "dor", 0.3, seed) for seed in range(100)]
    latency = np.mean([run.latency for run in runs])
    assert 88 <= sum(abs(run.accepted - 0.3) <= run.accepted_interval for run in runs) < 100
    assert 88 <= sum(abs(run.latency - latency) <= run.latency_interval for run in runs) < 100
    assert sum(run.steady for run in runs) >= 98


def test_a_matrix_sets_each_sources_rate(tmp_path):
    (tmp_path / "t.csv").write_text("source,destination,weight\n0,1,1\n0,2,2\n1,0,1\n")
    result = point("mesh:3", "dor", 0.2, traffic=str(tmp_path / "t.csv"), cycles=400_000)
    assert result.accepted_by_source == pytest.approx([0.45, 0.15, np.nan], rel=0.03, nan_ok=True)
    assert result.lane_use[:, 0] == pytest.approx([0.45, 0.15, 0.3, 0], rel=0.03)


@pytest.mark.parametrize("knee", [0.03, 0.2, 0.55])
@pytest.mark.parametrize("after", [0.3, 1.0])
def test_the_peak_is_found_before_a_collapse(knee, after):
    peak = peak_throughput(
        lambda load: load if load <= knee else knee * max(after, 2 - load / knee)
    )
    assert 0.97 * knee <= peak <= knee


def test_too_many_lanes_for_the_memory():
    with pytest.raises(InputError, match="each of 2 lanes 64 flits"):
        point("torus:4x4", "dor", 0.1, packet_flits=100)


@pytest.mark.slow
def test_agreement_with_booksim():
    """Latency within the README's 7%, and the peak within what rounds to its "about 5%"."""
    rows = usable_rows(csv.DictReader(shared("simulators/booksim.csv").read_text().splitlines()))
    for _, curve in groupby(rows, key=lambda row: row.curve):
        results = [(row, simulate_row(row)) for row in curve]
        peak = max(row.accepted for row, _ in results)
        if any(not row.steady for row, _ in results):
            assert max(result.accepted for _, result in results) == pytest.approx(peak, rel=0.055)
        for index, (row, result) in enumerate(results):
            if row.steady and (index == 0 or row.offered <= 0.85 * peak):
                assert result.latency == pytest.approx(row.latency, rel=0.07 if index else 0.015)
