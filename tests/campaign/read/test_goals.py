"""Constraints, fronts, mixes of traffic and failures, and comparisons of drivers."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, load_design, route_with, run_campaign
from optnet.network.connectivity import links_to_fail
from tests.support import all_routes, fabrics, is_minimal, is_safe, journal, write_campaign


def left(design):
    return int(design.routing.layout.cards[0] @ np.arange(8) ** 2)


def right(design):
    return int(design.routing.layout.cards[0] @ (np.arange(8)[::-1] * 3 + np.arange(8) % 2))


def ndt(driver, objectives, **tables):
    search = {"driver": driver, "evaluations": 200, "pareto": len(objectives) > 1}
    problem = {"kind": "ndt-ports", "fabric": "ndt:3x3x3x3", "traffic": "neighbour"}
    return {"problem": problem, "search": search, "objective": objectives, **tables}


@pytest.fixture(scope="module")
def every_pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all")
    run_campaign(ndt("exhaustive", [{"name": left}, {"name": right}]), folder, jobs=1)
    pairs = [(line["values"]["left"], line["values"]["right"]) for line in journal(folder)]
    assert len(pairs) == 70
    return pairs


@pytest.mark.parametrize("driver", ["genetic", "local"])
@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_the_front_and_its_hypervolume_are_those_of_brute_force(tmp_path, every_pair, driver):
    objectives = [{"name": left, "reference": 130}, {"name": right, "reference": 80}]
    front = run_campaign(ndt(driver, objectives), tmp_path, jobs=1).front

    def covers(pair, x, y):
        return pair[0] <= x and pair[1] <= y

    best = {p for p in every_pair if not any(q != p and covers(q, *p) for q in every_pair)}
    found = [(member.objectives["left"], member.objectives["right"]) for member in front.members]
    assert found == sorted(best) and len(best) > 3
    cells = sum(any(covers(p, x, y) for p in best) for x in range(130) for y in range(80))
    assert front.hypervolume == cells
    assert [left(load_design(tmp_path / f"front/{n}")) for n in range(len(found))] == [
        x for x, _ in found
    ]


@pytest.mark.parametrize("driver", ["genetic", "local", "exhaustive"])
@pytest.mark.usefixtures("unguarded")
def test_a_constraint_holds(every_pair, driver):
    result = run_campaign(
        ndt(driver, [{"name": left}], constraint=[{"name": right, "at_most": 40}]), jobs=1
    )
    assert (
        result.best.objectives["left"]
        == min(x for x, y in every_pair if y <= 40)
        > min(every_pair)[0]
    )


def test_a_constraint_on_lanes(optnet):
    def run(most):
        rest = f"[[constraint]]\nname = 'lanes'\nat_most = {most}"
        return optnet(
            "run",
            write_campaign(
                "c.toml", "torus:5x5", ["max-load"], "effort = 0.1", rest, evaluations=9
            ),
            "--out",
            most,
            "--json",
        )

    assert run(2).json["best"]["objectives"]["lanes"] == 2
    assert (run(1).status, optnet("resume", 1, "--json").json["status"]) == (1, "infeasible")


def test_mean_and_worst_over_traffic():
    patterns = ["tornado", "neighbour"]
    objectives = [{"name": "latency", "traffic": name, "label": name} for name in patterns]
    objectives += [
        {"name": "latency", "traffic": patterns, "combine": how} for how in ("mean", "worst")
    ]
    tables = {"problem": {"kind": "lash-layers", "fabric": "torus:8"}, "search": {"evaluations": 1}}
    values = run_campaign(tables | {"objective": objectives}, jobs=1).best.objectives
    assert values["worst latency"] == values["tornado"] > values["neighbour"]
    assert values["mean latency"] == pytest.approx((values["tornado"] + values["neighbour"]) / 2)


def test_a_ring_with_a_failed_link_is_a_line():
    objective = [{"name": "max-load", "failures": 3, "combine": "worst"}]
    tables = {"problem": {"kind": "lash-layers", "fabric": "torus:6"}, "search": {"evaluations": 2}}
    assert (
        run_campaign(tables | {"objective": objective}, jobs=1).best.objectives["worst max-load"]
        == 3 * 3
    )
    with pytest.raises(InputError, match="would split"):
        run_campaign(tables | {"objective": [objective[0] | {"failed_links": 2}]})


@given(fabric=fabrics(), seed=st.integers(0, 99))
def test_rerouting_keeps_whole_routes_and_stays_safe(fabric, seed):
    if len(fabric.links) >= fabric.switch_count:
        (link,) = failed = links_to_fail(fabric, 1, np.random.default_rng(seed))
        before = route_with(fabric, "lash")
        after, ends = (
            before.without_links(failed),
            set(map(tuple, fabric.links[link].reshape(2, 2))),
        )
        assert is_safe(after) and is_minimal(after)
        old, new = (
            {pair: [hop[:2] for hop in route] for pair, route in all_routes(one).items()}
            for one in (before, after)
        )
        assert all(new[pair] == route for pair, route in old.items() if not ends & set(route))


def test_drivers_are_compared_with_random_at_one_budget(optnet):
    campaign = write_campaign(
        "c.toml",
        "ndt:3x4x5x6x7x8x9x10",
        ["internal-crossings"],
        'kind = "ndt-ports"',
        evaluations=60,
        start="random",
        improve=False,
    )
    arguments = "compare", campaign, "--drivers", "local", "--seeds", 4, "--out", "o", "--json"
    found = optnet(*arguments).json["drivers"]
    best = {
        driver: [
            min(line["values"]["internal-crossings"] for line in journal(f"o/{driver}-{seed}"))
            for seed in range(1, 5)
        ]
        for driver in ("local", "random")
    }
    assert found["local"]["mean"] == np.mean(best["local"]) and found["random"]["evaluations"] == 60
    gains = np.subtract(best["random"], best["local"])
    assert found["local"]["gain"] == pytest.approx(gains.mean())
    assert found["local"]["gain_interval"] == pytest.approx(3.182 * gains.std(ddof=1) / 2, rel=1e-3)
    curve = [
        float(row["mean"])
        for row in csv.DictReader(Path("o/convergence.csv").read_text().splitlines())
        if row["driver"] == "local"
    ]
    assert curve == sorted(curve, reverse=True) and curve[-1] == found["local"]["mean"]
    assert optnet(*arguments).json["drivers"] == found, "a second call takes the runs as they are"
