"""The objective `throughput`, and the known answers to which `optnet check` holds an objective."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.common import measure_on_seeds
from optnet import SimulationSettings, load_fabric, route_with, run_campaign
from optnet.evaluators.known_answers import TOLERANCE
from optnet.evaluators.registry import KNOWN_ANSWERS
from optnet.simulator.keeping_up import LoadTrial
from optnet.simulator.saturation import NARROWEST, sustained_load
from optnet.simulator.simulation import Simulation
from optnet.simulator.start import pace_sources
from optnet.testing import ObjectiveContract
from tests.support import load_traffic

CASES = [(name, answer) for name, answers in KNOWN_ANSWERS.items() for answer in answers]


def throughputs(spec, routing, seeds, **settings):
    design = route_with(load_fabric(spec), routing)
    return np.array(
        measure_on_seeds(design, "throughput", SimulationSettings(**settings), 0, seeds)
    )


@pytest.mark.parametrize(("objective", "answer"), CASES, ids=str)
def test_the_built_in_objectives_give_the_known_answers(objective, answer):
    settings = SimulationSettings(traffic=answer.traffic)
    values = measure_on_seeds(answer.design(), objective, settings, answer.load, range(11, 14))
    assert np.mean(values) == pytest.approx(answer.exact, rel=TOLERANCE)


@pytest.mark.parametrize(("packets", "delay"), [(1, 10), (2, 10), (3, 40)])
def test_it_finds_a_limit_that_only_the_credits_set(packets, delay):
    """A credit leaves with its packet's tail, so it is back after 7 + 2 + twice the delay."""
    hardware = {"buffer_flits": 8 * packets, "injection_buffer_flits": 64, "link_delay": delay}
    found = throughputs("torus:16", "minhop", range(5), traffic="neighbour", **hardware)
    assert found == pytest.approx(8 * packets / (9 + 2 * delay), rel=TOLERANCE)


@pytest.mark.slow
def test_one_noisy_source_among_a_thousand_rejects_no_steady_load():
    found = throughputs("ndt:4x4x4x8", "dort", range(1, 7))
    assert found.min() > 0.93 * found.max() > 0.28


def test_one_source_among_hundreds_that_cannot_keep_up_is_noticed():
    """One link is so long that its buffer's 16 packets take 209 cycles for their round trip."""
    ring = load_fabric("torus:400")
    design = route_with(ring.with_delays([100] + [10] * 399), "minhop")
    settings = SimulationSettings(traffic="neighbour", buffer_flits=128)
    found = measure_on_seeds(design, "throughput", settings, 0, range(10))
    assert np.mean(found) == pytest.approx(128 / 209, rel=TOLERANCE)
    assert found == pytest.approx([128 / 209] * 10, rel=0.05)


@given(
    knee=st.floats(0.01, 0.999),
    collapse=st.floats(0, 30),
    unfairness=st.floats(0, 1),
)
def test_the_search_brackets_the_knee_of_any_curve(knee, collapse, unfairness):
    def try_load(load):
        if load <= knee:
            return LoadTrial(load, True, load, load)
        slowest = knee * (knee / load) ** collapse
        return LoadTrial(load, False, slowest, slowest + unfairness * (load - slowest))

    assert knee / NARROWEST <= sustained_load(try_load, 1.0) <= knee


def test_a_rejection_by_a_narrow_margin_is_no_error():
    """Such a trial may show no group that is surely below its load."""

    def try_load(load):
        return LoadTrial(load, load < 1, load, load)

    assert 1 / NARROWEST <= sustained_load(try_load, 1.0) < 1


def test_paced_sources_offer_their_exact_load():
    design = route_with(load_fabric("switch:32"), "minhop")
    router = design.forwarding(SimulationSettings(warmup=0, cycles=100_000))
    simulation = Simulation(design.fabric, router, load_traffic(design.fabric, "uniform"), 0.4, 1)
    pace_sources(simulation.state, 0.4)
    # By chance alone, the standard deviation would be 1.4%.
    assert simulation.run().accepted_by_source == pytest.approx([0.4] * 32, rel=0.005)


def test_the_interval_has_a_width_where_all_seeds_agree():
    problem = {"kind": "parameters", "fabric": "mesh:4x4", "routing": "dor"}
    tables = {"problem": problem | {"parameters": {"n": [1]}}}
    best = run_campaign(tables | {"simulation": {"traffic": "transpose"}}, jobs=1).best
    assert best.objectives["throughput"] == pytest.approx(1 / 3, rel=1e-5)
    assert best.intervals["throughput"] >= 0.01 / 3


OWN = """
import optnet

def bound(design, factor=1.0):
    return factor * min(1, design.fabric.host_count / design.peak_load())

def simulated(design, settings, seed):
    return optnet.simulate(design, settings.load, settings, seed=seed)[0].latency

def hops_alone(design, settings):
    return 12 * design.stretch() * design.fabric.distances.mean()
"""


@pytest.mark.parametrize(
    ("function", "flags", "state"),
    [
        ("bound", ["--measures", "throughput"], "ok"),
        ("bound", ["--measures", "throughput", "--param", "factor=0.94"], "failed"),
        ("simulated", ["--measures", "latency"], "ok"),
        ("hops_alone", ["--measures", "latency"], "failed"),
        ("bound", [], None),
    ],
)
def test_a_function_is_held_to_what_it_says_it_measures(optnet, function, flags, state):
    Path("mine.py").write_text(OWN)
    outcome = optnet("check", f"mine.py:{function}", *flags, "--max-seconds", 60, "--json")
    assert outcome.json["tests"].get("known-answers") == state
    assert outcome.status == int(state == "failed")
    assert (state == "failed") == ("the exact value is" in "".join(outcome.json["problems"]))


@pytest.mark.slow
def test_a_program_is_held_to_what_its_table_says_it_measures(optnet):
    Path("links.py").write_text(
        "import json, sys\ndesign = json.load(open(sys.argv[1] + '/design.json'))\n"
        "print(1 / (1 + len(design['links'])))"
    )
    campaign = (
        '[problem]\nkind = "parameters"\nfabric = "torus:{n}"\nparameters = { n = [4, 5, 6] }\n'
        '[[objective]]\nname = "mine"\nmeasures = "throughput"\ncommand = '
    )
    Path("c.toml").write_text(campaign + '"python3 links.py {design}"')
    checked = optnet("check", "mine", "--campaign", "c.toml", "--max-seconds", 60, "--json").json
    assert checked["tests"]["known-answers"] == "failed" and checked["known_answers"] >= 5
    Path("c.toml").write_text(campaign + '"echo {n}"')
    assert optnet("check", "mine", "--campaign", "c.toml").refused("Add {design}")


def test_what_cannot_be_checked_is_refused(optnet):
    Path("mine.py").write_text(OWN)
    assert optnet("check", "mine.py:bound", "--measures", "thruput").refused("throughput")
    refusal = optnet("check", "mine.py:bound", "--measures", "completion-time")
    assert refusal.refused("Give it an argument `settings`")


def test_the_pytest_kit_has_the_known_answers():
    class Wrong(ObjectiveContract):
        objective, measures = (lambda design: 1 / design.peak_load()), "throughput"

    with pytest.raises(AssertionError, match="the exact value is"):
        Wrong().test_known_answers_are_met()
