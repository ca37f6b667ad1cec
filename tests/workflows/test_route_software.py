"""`route` serves the all-to-alls of all software, or of that which a site names."""

import re
from pathlib import Path

import pytest

from optnet import load_design, load_fabric
from optnet.routing.congestion import slowdown
from optnet.traffic.workload import Workload
from tests.support import is_safe
from tests.trees import walked_all_to_all

WORN = "leafspine:leaves=8,spines=8,hosts=8,failed=6,seed=1"
WINDOWS = {"shift": 1, "window": 8, "at_once": 63}


@pytest.fixture(autouse=True)
def _nothing_is_simulated(monkeypatch):
    monkeypatch.setattr("optnet.workflows.route.simulated.ALWAYS_AFFORDABLE_FLITS", 0)
    monkeypatch.setattr("optnet.workflows.route.simulated.MOST_SHARE", 0)


def route(optnet, fabric, out, *flags):
    return optnet("route", fabric, "--out", out, "--time", 1, "--json", *flags)


@pytest.mark.parametrize(
    ("software", "served"),
    [
        ((), ("shift", "window", "at_once")),
        (("--software", "NCCL"), ("window",)),
        (("--software", "Open MPI"), ("shift", "at_once")),
        (("--software", "mpich,nccl"), ("shift", "window")),
    ],
)
def test_all_three_are_shown_and_the_served_ones_are_the_objective(optnet, software, served):
    result = route(optnet, WORN, "o", *software).json
    design = load_design("o")
    walked = {name: walked_all_to_all(design, window) for name, window in WINDOWS.items()}
    assert {name: result[name] for name in WINDOWS} == pytest.approx(walked, abs=1e-3)
    mean = sum(walked[name] for name in served) / len(served)
    assert result["best"]["objectives"]["all-to-all"] == pytest.approx(mean, abs=1e-3)
    assert 1 < result["floor"] <= min(walked.values())


def test_a_repair_keeps_to_the_software_of_its_run(optnet):
    route(optnet, WORN, "o", "--software", "nccl")
    repair = route(optnet, WORN.replace("failed=6", "failed=7"), "p", "--from", "o")
    assert "tuned for window alone" in repair.err
    assert repair.json["best"]["objectives"]["all-to-all"] == pytest.approx(repair.json["window"])


def test_unknown_software_and_software_with_traffic_are_refused(optnet):
    assert route(optnet, WORN, "o", "--software", "ncl").refused("--software", "'nccl'")
    assert route(optnet, WORN, "o", "--software", "nccl", "--traffic", "ring").refused("Drop one")


def test_a_training_job_is_told_its_step_and_that_tables_cannot_shorten_it(optnet):
    rails, job = "leafspine:leaves=8,spines=4,hosts=4,rails=8", "training:tensor=8,pipeline=2"
    told = optnet("route", rails, "--traffic", job, "--out", "o", "--time", 1).out
    simulated = optnet("simulate", "o", "--traffic", job, "--json").json["points"][0]
    step = float(re.search(r"A training step takes ([\d.]+) ms", told)[1])
    assert step == pytest.approx(simulated["completion_time"] / 1e6, rel=0.01)
    assert "No tables can shorten it" in told


@pytest.mark.parametrize("fabric", ["leafspine:leaves=8,spines=8,hosts=8", "fattree:k=4,n=3"])
def test_tables_for_one_job_leave_the_rest_of_a_cluster_balanced(optnet, fabric):
    Path("job.csv").write_text("source,destination,weight\n0,20,1\n1,21,1\n20,1,2\n")
    result = route(optnet, fabric, "o", "--traffic", "job.csv").json
    assert result["status"] == "optimal" and is_safe(load_design("o"))
    assert result["at_once"] < 1.3 * result["baselines"]["ftree"]["at_once"]


def test_on_rails_the_tables_serve_what_nccl_really_sends(optnet):
    rails, nccl = (
        "leafspine:leaves=12,spines=6,hosts=8,rails=4,failed=6",
        "all-to-all:algorithm=nccl",
    )
    figures = route(optnet, rails, "o", "--software", "nccl").json["best"]["objectives"]
    phases = Workload(f"{nccl},ranks=nodes").phases_on(load_fabric(rails))
    # NCCL orders nodes by name, and `route` by leaf, which is nearly the same here.
    as_sent = slowdown(load_design("o").tables, phases)
    assert figures["all-to-all"] == figures["window on rails"] == pytest.approx(as_sent, rel=0.03)


def test_a_repair_that_adds_paths_is_compared_with_the_tables_in_use(optnet):
    before = route(optnet, WORN, "o").json["best"]["objectives"]["all-to-all"]
    repair = route(optnet, WORN, "p", "--from", "o", "--paths", 2).json
    assert repair["baselines"]["previous, mended"]["all-to-all"] == pytest.approx(before)


def test_a_drains_cost_is_told_for_every_pattern(optnet):
    before = route(optnet, WORN, "o").json
    Path("drained").write_text("S8")
    told = optnet("what-if", "o", "--drained", "drained", "--json").json["drain"]["other_patterns"]
    assert all(told[name][0] == before[name] < told[name][1] for name in ("window", "at_once"))
