"""The limits that `optnet route` takes, and what its run folder keeps of how it ended."""

import time
from pathlib import Path

import pytest

from optnet import load_design, load_fabric
from optnet.workflows.route.request import RouteRequest
from optnet.workflows.route.run import route_fabric
from tests.support import is_minimal, is_safe

TREE = "fattree:k=4,n=2,failed=2"


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr("optnet.workflows.route.request.WORK_PER_SECOND", 1e5)


def route(optnet, fabric, *flags):
    return optnet("route", fabric, "--out", "o", "--time", 20, "--jobs", 1, "--json", *flags)


def test_minimal_routes_on_a_cluster_are_still_tuned_for_collectives(optnet):
    result = route(optnet, TREE, "--minimal").json
    assert next(iter(result["best"]["objectives"])) == "all-to-all"
    assert result["lanes"] == 1 and is_minimal(load_design("o"))


def test_several_paths_fit_a_budget_of_several_lanes(optnet):
    result = route(optnet, "torus:4x3", "--paths", 2, "--lanes", 3).json
    assert result["paths"] == 2 and result["exported"] and is_safe(load_design("o"))


def test_jobs_with_minimal_routes_off_a_cluster_get_a_result_and_a_note(optnet):
    spec = "torus:5x3,failed=1"
    rows = [f"1,{name}" for name in load_fabric(spec).host_names[:6]]
    Path("jobs.csv").write_text("\n".join(["job,host", *rows]))
    result = route(optnet, spec, "--minimal", "--allocations", "jobs.csv").json
    assert result["job_shift"] >= 1 and is_minimal(load_design("o"))
    assert any("drop --minimal" in note for note in result["notes"])


def test_resume_tells_all_that_route_told(optnet, monkeypatch):
    monkeypatch.setattr("optnet.workflows.route.for_load.FIRST_FIT_SECONDS", 1)
    first = route(optnet, "torus:5x4", "--minimal").json
    again = optnet("resume", "o", "--json").json
    assert any("these detour" in note for note in again["notes"])
    assert any("our paths" in line or "--paths 4" in line for line in again["outputs"])
    for field in ("outputs", "max_load", "lanes", "paths", "exported"):
        assert again[field] == first[field]


def test_a_slow_start_leaves_a_search_even_if_the_closing_work_takes_half_the_time(
    monkeypatch, tmp_path
):
    monkeypatch.setattr("optnet.workflows.route.request.CLOSING_SECONDS", 100)
    request = RouteRequest("fattree:k=6,n=2,failed=3", seconds=40)
    result = route_fabric(request, tmp_path, 1, lambda *_: None, time.time() - 1000)
    assert result.evaluations > 1
