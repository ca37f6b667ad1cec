"""The report's latency curves are what `simulate` gives, however their work is shared out."""

import csv
import re
import shlex
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_fabric, run_campaign, simulate
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError
from optnet.report.latency_curves import (
    FEW_SHARES_OF_PEAK,
    PILOT_LOAD,
    SHARES_OF_PEAK,
    _probes_around_knee,
    _rounded,
    simulating_curves,
)
from optnet.traffic.workload import Workload

FABRIC = load_fabric("torus:5x4,hosts=2")
SETTINGS = SimulationSettings(warmup=1000, cycles=2000, packet_flits=32)


def curves_of(designs, jobs):
    def uniform(design):
        return Workload("uniform").traffic_on(design.fabric, has_load=True)

    with simulating_curves(designs, uniform, SETTINGS, 5, jobs) as wait:
        return wait()


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_point_is_a_whole_simulation_and_each_curve_passes_its_knee(jobs):
    designs = {name: route_with(FABRIC, name) for name in ("dor", "updown")}
    curves = curves_of(designs, jobs)
    for name, design in designs.items():
        points = curves.points[name]
        loads = [point.offered for point in points]
        assert loads == sorted(set(loads)) and len(loads) >= len(SHARES_OF_PEAK)
        alone = simulate(design, loads, SETTINGS, seed=5)
        assert [(p.accepted, p.latency) for p in points] == [(p.accepted, p.latency) for p in alone]
        assert points[0].accepted == pytest.approx(loads[0], rel=0.3)
        assert points[-1].accepted < 0.95 * loads[-1]


@given(st.floats(0, 1.2), st.floats(0, 1), st.floats(0.001, 1))
def test_the_knee_is_found_whatever_the_guess_and_the_collapse(knee, kept, busiest_link):
    def simulate_model(load):
        load = _rounded(load)
        accepted = load if load <= knee else kept * knee
        return SimpleNamespace(offered=load, accepted=accepted, lane_use=np.array([[busiest_link]]))

    probes = _probes_around_knee(simulate_model(PILOT_LOAD), simulate_model)
    assert len(probes) <= 14
    assert max(one.accepted for one in probes) >= min(knee, 1) / 1.15 - 3e-4


def test_a_baseline_that_cannot_be_simulated_costs_only_its_own_curve():
    usual, too_many_lanes = route_with(FABRIC, "dor"), route_with(FABRIC, "dor:lanes=8")
    curves = curves_of({"optnet": usual, "wide": too_many_lanes, "same": usual}, 2)
    assert list(curves.points) == ["optnet", "same"]
    assert "less than a packet" in curves.left_out["wide"]
    with pytest.raises(InputError, match="less than a packet"):
        curves_of({"optnet": too_many_lanes, "usual": usual}, 2)


def test_too_much_work_costs_points_and_then_the_last_curves(monkeypatch):
    designs = {name: route_with(FABRIC, name) for name in ("dor", "updown")}
    whole = curves_of(designs, 1)
    assert not (whole.has_few_points or whole.too_slow)
    outcomes = []
    for work in 4e5 * 0.7 ** np.arange(16):
        monkeypatch.setattr("optnet.report.latency_curves.MOST_WORK", work)
        try:
            curves = curves_of(designs, 2)
        except InputError as error:
            assert "optnet simulate" in str(error)
            break
        outcomes.append((curves.has_few_points, *curves.too_slow))
        points = curves.points["dor"]
        alone = simulate(designs["dor"], [one.offered for one in points], SETTINGS, seed=5)
        assert [one.latency for one in points] == [one.latency for one in alone]
        assert max(one.accepted for one in points) > 0.95 * whole.points["dor"][-1].accepted
        assert curves.has_few_points == (len(points) < len(whole.points["dor"]))
    else:
        pytest.fail("Even the least work gave a curve.")
    assert list(dict.fromkeys(outcomes)) == [(False,), (True,), (True, "updown")]


def test_the_page_gives_a_command_for_each_curve_that_it_leaves_out(optnet, monkeypatch):
    problem = {"kind": "lash-layers", "fabric": "torus:5x4", "effort": 0.01}
    simulation = {"traffic": "tornado", "warmup": 500, "cycles": 900, "link_delay": 3}
    campaign = {"problem": problem, "search": {"evaluations": 1}, "simulation": simulation}
    run_campaign(campaign, "run", jobs=1)
    optnet("report", "run")
    with Path("run/report/latency.csv").open() as file:
        drawn = next(row for row in csv.DictReader(file) if row["routing"] == "updown")
    monkeypatch.setattr(
        "optnet.report.latency_curves._affordable", lambda work: (1, FEW_SHARES_OF_PEAK)
    )
    page = unescape(Path(optnet("report", "run", "--json").json["path"]).read_text())
    assert "fewer points than usual" in page
    command = re.search("updown is left out. For its curve, run `optnet (.*?)`", page)[1]
    flags = "--load", drawn["offered"], "--seed", drawn["seed"], "--csv", "again.csv"
    optnet(*shlex.split(command), *flags)
    with Path("again.csv").open() as file:
        assert next(csv.DictReader(file))["latency"] == drawn["latency"]
