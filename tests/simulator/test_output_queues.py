"""The default switch, and what is measured on it, against independent truth."""

import csv
import importlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.common import measure_on_seeds
from benchmarks.switch_rows import accepted, own_rows
from optnet import SimulationSettings, load_fabric, route_with, run_campaign, simulate
from optnet.evaluators.builtin import THROUGHPUT
from optnet.network.nodes import ranked_hosts
from optnet.simulator.simulation import Simulation
from optnet.simulator.state import NEVER
from tests.support import CASES, fabrics, load_traffic, shared

WORN = "leafspine:leaves=8,spines=8,hosts=8,failed=6,seed=1", "fattree:k=4,n=3,failed=10,seed=2"
CHECKED = st.sampled_from(["lash", "updown", "adaptive", "ecmp", "spray"])
PATTERNS = st.sampled_from(["uniform", "permutation", "hotspot"])


def test_it_agrees_with_mellanoxs_model():
    table = list(csv.DictReader(shared("simulators/ib_flit_sim.csv").read_text().splitlines()))
    assert len(own_rows(table)) > 20
    for row in own_rows(table):
        tolerance = {"rel": 0.03} if row["case"] == "uniform" else {"abs": 0.02}
        assert accepted(row, table) == pytest.approx(float(row["accepted"]), **tolerance), row


@pytest.mark.slow
@pytest.mark.parametrize("spec", WORN)
@pytest.mark.parametrize("routing", ["ftree", "adaptive"])
def test_it_agrees_with_the_reference_on_worn_trees(monkeypatch, spec, routing):
    monkeypatch.syspath_prepend(shared("tools/reference_sim.py").parent)
    reference, fabric = importlib.import_module("reference_sim"), load_fabric(spec)
    network, adapts = reference.network(route_with(fabric, "ftree")), routing == "adaptive"
    design, long = route_with(fabric, routing), SimulationSettings(warmup=4800, cycles=9600)
    peak = max(point.accepted for point in simulate(design, [0.6, 0.8, 1], long))
    assert peak == pytest.approx(reference.throughput(network, 3, adapts), rel=0.1)
    (shift,) = simulate(design, (), SimulationSettings(traffic="shift:rails=no,flits=2048"))
    assert shift.completion_time / 2048 / (fabric.host_count - 1) == pytest.approx(
        reference.all_to_all(network, ranked_hosts(fabric), 3, adapts), rel=0.1
    )


@given(
    fabric=fabrics(),
    routing=CHECKED,
    traffic=PATTERNS,
    packets=st.integers(1, 4),
    speedup=st.integers(1, 3),
    delay=st.sampled_from([1, 10, 70]),
)
def test_a_flood_drains_and_returns_every_credit(fabric, routing, traffic, packets, speedup, delay):
    design = route_with(fabric, routing)
    assert design.fault() is None
    hardware = SimulationSettings(
        buffer_flits=8 * packets, input_speedup=speedup, link_delay=delay, cycles=10**7
    )
    flood = Simulation(fabric, design.forwarding(hardware), load_traffic(fabric, traffic), 1, 1)
    state = flood.state
    credits = state.network.buffers["credits"].copy()
    assert not flood.run_until(1500)
    state.sources.hosts["next_creation"] = NEVER
    assert not flood.run_until(400_000)
    assert state.counters["created"][0] == state.counters["delivered"][0] > 0
    assert np.array_equal(state.network.buffers["credits"], credits)


@settings(max_examples=30)
@given(fabric=fabrics(), routing=CHECKED, traffic=PATTERNS)
def test_every_source_can_send_what_throughput_claims(fabric, routing, traffic):
    design = route_with(fabric, routing)
    found = measure_on_seeds(design, "throughput", SimulationSettings(traffic=traffic), 0)
    claimed = np.mean(found) - THROUGHPUT.interval_of(found)  # Just above, a source may starve.
    long = SimulationSettings(traffic=traffic, warmup=20_000, cycles=int(150_000 / claimed))
    assert np.nanmin(simulate(design, claimed, long, seed=2)[0].accepted_by_source) > 0.95 * claimed


@pytest.mark.slow
def test_a_search_gains_nothing_by_starving_hosts():
    result = run_campaign(CASES / "campaigns/starving.toml", jobs=1)
    claimed = result.best.objectives["throughput"]
    long = SimulationSettings(traffic="permutation:seed=1", cycles=300_000)
    assert np.nanmin(simulate(result.design, claimed, long)[0].accepted_by_source) > 0.95 * claimed


def test_the_two_throughputs_differ_where_hosts_starve(tmp_path):
    """Three hosts share the link to host 0, and a fourth pair is alone.

    Loads are means over all six hosts, so each of the four senders offers 1.5 times as much.
    """
    (tmp_path / "t.csv").write_text("source,destination,weight\n1,0,1\n2,0,1\n3,0,1\n4,5,1\n")
    design, flows = route_with(load_fabric("switch:6"), "minhop"), str(tmp_path / "t.csv")
    found = [
        measure_on_seeds(design, name, SimulationSettings(traffic=flows), 0, [1])[0]
        for name in ("throughput", "total-throughput")
    ]
    assert found == pytest.approx([2 / 9, 2 / 6], rel=0.05)


def test_a_run_is_lengthened_only_where_its_cycles_are_not_given():
    design = route_with(load_fabric("switch:16"), "minhop")
    light, heavy = simulate(design, [0.2, 0.93])
    assert light.cycles == 9000 < heavy.cycles and heavy.steady
    assert simulate(design, 0.93, SimulationSettings(cycles=6000))[0].cycles == 9000


def test_a_trace_takes_seeds():
    design, trace = route_with(load_fabric(WORN[0]), "ftree"), SimulationSettings(traffic="shift")
    (exact,), (pooled,) = (simulate(design, (), trace, seeds=seeds) for seeds in (1, 4))
    assert pooled.completion_time == pytest.approx(exact.completion_time, rel=0.15)
    assert 0 < pooled.completion_interval < 0.15 * pooled.completion_time
    assert pooled.accepted == pytest.approx(exact.accepted, rel=0.15)


def test_an_allocator_is_refused_for_a_switch_that_has_none(optnet):
    run = optnet("simulate", "switch:4", "--routing", "minhop", "--arbitration", "age")
    assert run.refused("Choose the switch fifo or fogsim")
