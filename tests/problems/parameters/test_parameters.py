import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import (
    InputError,
    SimulationSettings,
    load_design,
    load_fabric,
    resume_campaign,
    route_with,
    run_campaign,
    simulate,
)
from optnet.parameters.formulas import Formula
from optnet.parameters.parameter import FeatureGroup
from optnet.parameters.ranges import Range
from optnet.parameters.texts import filled
from optnet.searches.gaussian_process import GaussianProcess, distances
from tests.support import journal

DRIVERS = ["bayesian", "local", "genetic", "cpsat", "random", "exhaustive"]
SHORT = {"warmup": 100, "cycles": 400}
BUMPY = (
    "(a - 4)**2 + (7 * a + 3 * b) % 5 + 2 * (c == 'x') - 9 * (a == 0) * (b == 5) * (c == 'y') * 2"
)
SMALL = {"a": {"from": 0, "to": 6}, "b": [1, 2, 3, 5], "c": ["x", "y"]}


def bumpy(a, b, c):
    return (a - 4) ** 2 + (7 * a + 3 * b) % 5 + 2 * (c == "x") - 18 * ((a, b, c) == (0, 5, "y"))


def campaign(parameters, *formulas, limits=(), problem=None, **search):
    return {
        "problem": {"kind": "parameters", "parameters": parameters, **(problem or {})},
        "objective": [{"formula": one} for one in formulas],
        "constraint": [{"formula": one} for one in limits],
        "search": search,
    }


def allowed():
    return [one for one in itertools.product(range(7), [1, 2, 3, 5], "xy") if one[0] + one[1] <= 8]


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_driver_finds_the_optimum_of_a_small_space(driver):
    result = run_campaign(campaign(SMALL, BUMPY, limits=["a + b <= 8"], driver=driver), jobs=1)
    assert result.best.objectives[BUMPY] == min(bumpy(*one) for one in allowed())
    assert (result.status, result.evaluations) == ("optimal", len(allowed()))
    assert all(row["a"] + row["b"] <= 8 for row in result.history)


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_driver_finds_the_front_of_a_small_space(driver):
    tables = campaign(SMALL, BUMPY, "b - a", limits=["a + b <= 8"], driver=driver, pareto=True)
    points = {(bumpy(a, b, c), b - a) for a, b, c in allowed()}
    front = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)}
    members = run_campaign(tables, jobs=1).front.members
    assert {(one.objectives[BUMPY], one.objectives["b - a"]) for one in members} == front
    assert all(bumpy(**one.parameters) == one.objectives[BUMPY] for one in members)


def test_the_default_driver_closes_in_on_reals_of_any_scale():
    space = {"x": {"from": -5.0, "to": 5.0}, "y": {"from": 1e-6, "to": 1.0, "log": True}}
    space |= {"n": {"from": 1, "to": 10**6, "log": True}, "k": ["p", "q", "r"]}
    bowl = "(x - 1.3)**2 + (log10(y) + 4)**2 + (log10(n) - 2)**2 + (k != 'q')"
    found = [
        run_campaign(campaign(space, bowl, evaluations=72, **search), jobs=1).best.objectives[bowl]
        for search in ({}, {"driver": "random"})
    ]
    assert found[0] < 0.02 and found[1] > 0.5


@pytest.mark.parametrize("driver", ["cpsat", "bayesian", "local", "genetic"])
def test_proposals_keep_tight_linear_constraints(driver):
    space = {name: {"from": 0, "to": 500} for name in "abc"} | {"r": {"from": 0.0, "to": 1.0}}
    limits = ["a + 2 * b + c == 700", "0.1 < r <= a / 1000"]
    tables = campaign(space, "sqrt(a * b) - r", limits=limits, driver=driver, evaluations=12)
    history = run_campaign(tables, jobs=1).history
    assert len(history) == 12
    for row in history:
        assert row["a"] + 2 * row["b"] + row["c"] == 700 and 0.1 < row["r"] <= row["a"] / 1000


def test_cpsat_proves_a_linear_optimum_and_an_empty_space():
    space = {"a": {"from": 1, "to": 900, "step": 7}, "b": [0.5, 1.25, 40]}
    tables = campaign(space, "a / 2 + 3 * b", limits=["a + 10 * b >= 300"], driver="cpsat")
    result = run_campaign(tables, jobs=1)
    pairs = itertools.product(range(1, 901, 7), space["b"])
    least = min(a / 2 + 3 * b for a, b in pairs if a + 10 * b >= 300)
    assert (result.status, *result.best.objectives.values()) == ("optimal", least, 1)
    assert result.evaluations < 3
    tables = campaign(space, "a", limits=["a - b > 900"], driver="cpsat")
    assert run_campaign(tables, jobs=1).status == "infeasible"


def test_parameters_fill_the_fabric_the_routing_the_traffic_and_the_simulator(tmp_path):
    space = {
        "Net": ["torus:4x4", "mesh:{side}x{side}"],
        "side": [3, 4],
        "lanes": [1, 2],
        "memory": [8, 64],
        "pattern": ["uniform", "neighbour"],
        "load": [0.1, 0.3],
    }
    tables = campaign(space, problem={"fabric": "{Net}", "routing": "dor:lanes={lanes}"})
    varied = {"buffer_flits": "{memory // lanes}", "traffic": "{pattern}", "load": "{load}"}
    tables |= {"objective": [{"name": "latency"}], "simulation": SHORT | varied}
    tables |= {"search": {"driver": "exhaustive"}, "evaluator": {"race": False}}
    result = run_campaign(tables, tmp_path, jobs=1)
    for row in result.history:
        is_valid = row["memory"] // row["lanes"] >= 8 and (row["lanes"], row["Net"][0]) != (1, "t")
        assert (row["outcome"] == "ok") == is_valid
        if not is_valid:
            assert "cannot hold a packet" in row["reason"] or "2 to 16 lanes" in row["reason"]
            continue
        design = route_with(load_fabric(row["Net"]), f"dor:lanes={row['lanes']}")
        flits = row["memory"] // row["lanes"]
        settings = SimulationSettings(**SHORT, buffer_flits=flits, traffic=row["pattern"])
        assert row["latency"] == simulate(design, row["load"], settings)[0].latency
    assert (result.evaluations, result.failed) == (48, 20)  # a torus has no side
    design, best = load_design(tmp_path), result.best.parameters
    assert design.parameters == best and design.fabric.name == best["Net"]
    assert design.hardware == {"buffer_flits": best["memory"] // best["lanes"]}
    frame = pd.read_csv(tmp_path / "history.csv", float_precision="round_trip")
    pd.testing.assert_frame_equal(frame, pd.DataFrame(result.history))


def test_a_resumed_run_keeps_the_texts_and_its_course(tmp_path):
    space = {"buffer": {"from": 4, "to": 200}, "delay": {"from": 1, "to": 30}}
    tables = campaign(space, problem={"fabric": "torus:3x3"}, evaluations=20)
    varied = {"buffer_flits": "{buffer}", "link_delay": "{delay}"}
    tables |= {"objective": [{"name": "latency"}], "simulation": SHORT | varied}
    whole = run_campaign(tables, tmp_path / "whole", jobs=1)
    run_campaign(tables | {"search": {"evaluations": 12}}, tmp_path / "parts", jobs=1)
    assert resume_campaign(tmp_path / "parts", evaluations=20, jobs=1).best == whole.best
    assert journal(tmp_path / "parts") == journal(tmp_path / "whole")


def test_a_parameter_keeps_its_column_from_an_objective_of_its_name():
    problem = {"fabric": "torus:4x4", "routing": "dor:lanes={lanes}"}
    tables = campaign({"lanes": [2, 4], "seconds": [7]}, problem=problem)
    row = run_campaign(tables | {"objective": [{"name": "lanes"}]}, jobs=1).history[0]
    assert row["lanes"] == row["lanes (objective)"] and row["seconds"] == 7


def test_the_start_is_the_baseline_and_a_changed_fabric_is_noticed(optnet):
    for name in ("a", "b"):
        optnet("convert", "torus:3x3" if name == "a" else "mesh:3x3", f"{name}.net")
    Path("c.toml").write_text(
        "[problem]\nkind = 'parameters'\nfabric = '{f}.net'\nstart = { f = 'b' }\n"
        "[problem.parameters]\nf = ['a', 'b']\n[[objective]]\nname = 'diameter'\n"
    )
    found = optnet("run", "c.toml", "--out", "run", "--json").json
    assert (found["best"]["parameters"], found["baselines"]) == (
        {"f": "a"},
        {"start": {"diameter": 4}},
    )
    assert json.loads(Path("run/campaign.json").read_text())["inputs"].keys() == {"a.net", "b.net"}


@pytest.mark.parametrize(
    ("parameter", "rest", "words"),
    [
        ("n = []", "", ["line 5", "from 1 to"]),
        ("n = { from = 3, to = 1 }", "", ["line 5", "Swap them"]),
        ("n = { form = 3, to = 4 }", "", ["line 5", "Did you mean 'from'"]),
        ("n = { from = 0, to = 4, log = true }", "", ["above 0"]),
        ("seed = [1]", "", ["Rename it"]),
        ("n = ['{n}']", "", ["names itself"]),
        ("m = [3]", "", ["line 3", "no parameter 'n'"]),
        ("n = [3]", "[simulation]\nlink_delay = '{dealy}'", ["line 7", "no parameter 'dealy'"]),
        ("n = [3, 4]", "[simulation]\npacket_flits = '{-n}'", ["line 7", "1 other"]),
        ("n = ['x']", "[[constraint]]\nformula = 'n < 2'", ["line 7", "n is text"]),
        ("n = [3]", "[[constraint]]\nformula = 'n <'", ["cannot read the formula"]),
        ("n = [3]", "[[constraint]]\nformula = 'n * 2'", ["no limit"]),
    ],
)
def test_bad_input_is_named(optnet, parameter, rest, words):
    Path("c.toml").write_text(
        f"[problem]\nkind = 'parameters'\nfabric = 'torus:{{n}}'\n[problem.parameters]\n"
        f"{parameter}\n{rest}"
    )
    assert optnet("run", "c.toml").refused("c.toml", *words)


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "n.real",
        "[n][0]",
        "(lambda: 1)()",
        "f'{n}'",
        "max(*n, 1)",
        "(m := 1)",
        "-" * 500 + "n",
    ],
)
def test_a_formula_is_never_python(text):
    with pytest.raises(InputError):
        Formula(text)


TERMS = st.recursive(
    st.sampled_from(["a", "b", "1", "2.5", "7"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({} + {})", "({} - {})", "{} * {}", "min({}, {})", "({} < {})", "abs({} - {}) ** 2"]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(TERMS, st.integers(-5, 5), st.integers(-5, 5))
def test_a_formula_has_pythons_value(text, a, b):
    assert Formula(text).value({"a": a, "b": b}) == pytest.approx(+eval(text, {"a": a, "b": b}))


def test_texts_keep_other_braces_and_types():
    texts = ["{n}", "x={2 * n},{flag}", "{{n}}", "{print $1}", '{"n": 1}', "{n / 2}", "a{2}"]
    expected = [3, "x=6,true", "{n}", "{print $1}", '{"n": 1}', 1.5, "a{2}"]
    assert filled(texts, {"n": 3, "flag": True}) == expected
    assert math.isinf(Formula("9 ** 9 ** 9").value({}))


def test_steps_are_the_decimals_that_were_written():
    steps = Range(**{"from": 0.1, "to": 0.7, "step": 0.1}).parameter(is_whole=False)
    assert [steps.value(n) for n in range(steps.size)] == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]


def test_the_process_has_the_gradient_of_its_posterior():
    rng = np.random.default_rng(0)
    points, values = rng.random((12, 2)).round(1), rng.normal(size=12)
    groups = [FeatureGroup(points[:, :1], is_ordered=True), FeatureGroup(points, is_ordered=False)]
    model = GaussianProcess(groups, values, None)
    gaps = np.stack([distances(group, group) for group in groups], axis=-1)
    at = rng.normal(size=4)
    base, gradient = model._negative_log_posterior(at, gaps, values)
    moved = [model._negative_log_posterior(at + 1e-6 * step, gaps, values)[0] for step in np.eye(4)]
    assert gradient == pytest.approx((np.array(moved) - base) / 1e-6, abs=1e-3)
