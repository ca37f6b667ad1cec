"""A space that is declared once, under every driver."""

import json
import sys
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import optnet as api
from optnet.campaign.read.parameters import read_combinations
from optnet.campaign.read.source import source_of
from tests.parameters.test_structures import every_value

pytestmark = pytest.mark.usefixtures("unguarded")
DRIVERS = ("bayesian", "genetic", "local", "cpsat")
WEIGHTS = np.random.default_rng(1).integers(1, 100, (16, 16))


def rugged(design):
    """A cost with an effect for each value at each place, and for each two neighbouring values."""
    values = np.ravel(design.parameters["x"])
    return WEIGHTS[range(len(values)), values].sum() + WEIGHTS[values[1:], values[:-1]].sum() / 4


def campaign(parameters, driver, evaluations, objective=rugged, limits=(), **problem):
    return {
        "problem": {"kind": "parameters", "parameters": parameters, **problem},
        "search": {"driver": driver, "evaluations": evaluations},
        "objective": [objective if isinstance(objective, dict) else {"name": objective}],
        "constraint": [{"formula": limit} for limit in limits],
    }


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    ("table", "limit"),
    [
        ({"permutation": 5}, "x[0] < x[4] and x[2] != 2"),
        ({"subset": 3, "of": 9}, "sum(x) <= 12 and 0 not in x"),
        ({"matching": 8}, "x[0] > 3"),
        ({"from": 0, "to": 3, "count": 4}, "sum(x) == 6"),
        ({"matching": 4, "count": 3}, "x[0][0] != x[1][0]"),
    ],
    ids=str,
)
def test_every_driver_finds_the_optimum_of_a_small_space(table, limit, driver):
    within = [x for x in every_value(table) if eval(limit, {}, {"x": x})]
    result = api.run_campaign(campaign({"x": table}, driver, len(within), limits=[limit]), jobs=1)
    costs = (rugged(api.Design(None, result.design.routing, parameters={"x": x})) for x in within)
    assert result.best.objectives["rugged"] == min(costs)
    assert all(row["x"] in within for row in result.history)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("table", [{"permutation": 12}, {"from": 0, "to": 3, "count": 16}], ids=str)
def test_every_driver_beats_random_search(table, driver):
    found, control = (
        api.run_campaign(campaign({"x": table}, one, 160), jobs=1).best.objectives["rugged"]
        for one in (driver, "random")
    )
    assert found < 0.9 * control


@pytest.mark.parametrize("driver", [*DRIVERS, "random", "exhaustive"])
def test_an_equality_that_twelve_combinations_keep_is_met_and_proven(driver):
    sizes = {name: {"from": 1, "to": 4096} for name in ("groups", "size")}
    gap = {"formula": "abs(groups - 2 * size)", "label": "gap"}
    result = api.run_campaign(campaign(sizes, driver, 32, gap, ["groups * size == 8192"]), jobs=1)
    assert (result.best.objectives["gap"], result.status) == (0, "optimal")
    assert all(row["groups"] * row["size"] == 8192 for row in result.history)


def test_a_search_that_stops_early_says_why():
    reals = {"x": {"from": 0.0, "to": 1.0}}
    tables = campaign(reals, "local", 10**6, {"formula": "x"}, ["x > 0.5", "sqrt(x) < 0.71"])
    tables["constraint"].append({"formula": "log(x) > 5"})
    result = api.run_campaign(tables | {"search": {"driver": "bayesian", "evaluations": 9}}, jobs=1)
    assert result.best is None and (result.evaluations == 9 or "ended before" in str(result.notes))
    tables = {"problem": {"kind": "ndt-ports", "fabric": "ndt:4x4x4"}}
    tables |= {"search": {"evaluations": 500}, "objective": [{"name": "stretch"}]}
    result = api.run_campaign(tables, jobs=1)
    assert result.evaluations < 500 and "found no new design" in str(result.notes)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_penalty_does_not_blind_the_search(seed):
    plane = {name: {"from": -5.0, "to": 5.0} for name in "xy"}
    cost = {"formula": "1e30 if x > 3 else (x + 1)**2 + (y - 2)**2", "label": "cost"}
    result = api.run_campaign(campaign(plane, "bayesian", 32, cost) | {"seed": seed}, jobs=1)
    assert result.best.objectives["cost"] < 0.003


def test_cpsat_proves_a_formula_on_lists_and_claims_nothing_of_a_fitted_model():
    cost = {"formula": "3 * x[0] + x[1] * x[2] - sum(x[3:5])", "label": "cost"}
    proven = api.run_campaign(campaign({"x": {"permutation": 7}}, "cpsat", 50, cost), jobs=1)
    least = min(3 * x[0] + x[1] * x[2] - sum(x[3:5]) for x in every_value({"permutation": 7}))
    assert (proven.status, proven.best.objectives["cost"]) == ("optimal", least)
    fitted = api.run_campaign(campaign({"x": {"permutation": 7}}, "cpsat", 24), jobs=1)
    assert (fitted.status, fitted.evaluations, fitted.bounds) == ("feasible", 24, {})


def ring_with_chords(partner):
    graph = nx.cycle_graph(len(partner), nx.MultiGraph)
    graph.add_edges_from(((a, b) for a, b in enumerate(partner) if a < b), length=7)
    nx.set_edge_attributes(graph, {(a, (a + 1) % 8, 0): 2 for a in range(8)}, "length")
    return graph


def test_a_functions_graph_gets_searched_routes_and_a_cost_of_one_line(tmp_path):
    tables = campaign(
        {"partner": {"matching": 8}}, "local", 30, "max-load", design=ring_with_chords
    )
    tables["figure"] = [{"formula": "10 * ports + cable_length + cables", "label": "cost"}]
    result = api.run_campaign(tables, tmp_path, jobs=1)
    design = api.load_design(tmp_path)
    graph = ring_with_chords(result.best.parameters["partner"])
    assert sorted(map(sorted, design.fabric.links[:, ::2].tolist())) == sorted(
        map(sorted, graph.edges())
    )
    assert design.fault() is None and design.lanes == 1
    assert design.peak_load() < api.route_with(design.fabric, "updown").peak_load()
    assert result.best.objectives["cost"] == 10 * (8 + 2 * 12) + (8 * 2 + 4 * 7) + 12
    assert api.resume_campaign(tmp_path, evaluations=34, given=[ring_with_chords], jobs=1).best


def placed(fabric, order):
    return api.Design(None, api.route_with(fabric, "dor").routing, placement=order)


def test_a_function_may_give_a_whole_design_on_the_campaigns_fabric():
    problem = {"design": placed, "fabric": "torus:5", "traffic": "ring:ranks=mapping"}
    tables = campaign({"order": {"permutation": 5}}, "exhaustive", 120, "hop-bytes", **problem)
    tables["problem"]["start"] = {"order": [0, 2, 4, 1, 3]}
    result = api.run_campaign(tables, jobs=1)
    assert (
        result.best.objectives["hop-bytes"] == result.baselines["start"].objectives["hop-bytes"] / 2
    )


def memory(design, settings):
    return design.lanes * settings.buffer_flits


def torus(side, unused):
    return f"torus:{side}"


@pytest.mark.parametrize(
    ("parameters", "problem", "designs"),
    [
        ({"side": [3, 4], "unused": [1, 2, 3]}, {"design": torus}, 2),
        (
            {"way": ["updown", "dor:lanes={n}"], "n": [2, 4, 8]},
            {"fabric": "torus:4", "routing": "{way}"},
            4,
        ),
    ],
)
def test_a_parameter_without_effect_causes_no_second_simulation(
    tmp_path, parameters, problem, designs
):
    tables = campaign(parameters, "exhaustive", 1, "latency", **problem)
    tables["objective"].append({"name": memory})
    tables["simulation"] = {"buffer_flits": 16, "cycles": 500, "warmup": 100}
    api.run_campaign(tables, tmp_path, jobs=1)
    result = api.resume_campaign(tmp_path, evaluations=6, given=[torus, memory], jobs=1)
    assert result.evaluations == designs and "tried every design" in str(result.notes)


def test_the_result_says_which_parameters_mattered():
    parameters = {name: {"from": 0, "to": 99} for name in ("large", "small", "none")}
    cost = {"formula": "3 * large + small + 0 * none", "label": "cost"}
    result = api.run_campaign(campaign(parameters, "random", 60, cost), jobs=1)
    (effects,) = (fact for fact in result.facts if fact.kind == "parameter-effects")
    assert effects.shares == pytest.approx({"large": 0.9, "small": 0.1, "none": 0}, abs=0.05)
    assert "These hardly did: none." in " ".join(result.outputs)


def test_lists_reach_a_program_the_history_and_the_report(optnet):
    Path("first.py").write_text("import json, sys\nprint(json.loads(sys.argv[1])[0])\n")
    command = json.dumps([sys.executable, "first.py", "{x}"])
    Path("c.toml").write_text(
        '[problem]\nkind = "parameters"\nparameters = { x = { permutation = 3 }, n = [1, 2] }\n'
        f'[[objective]]\nname = "first"\ncommand = {command}'
    )
    result = optnet("run", "c.toml", "--out", "o", "--json").json
    assert result["best"]["parameters"]["x"][0] == 0 and result["evaluations"] == 12
    assert all(f'"{list(x)}"' in Path("o/history.csv").read_text() for x in product([0], [1], [2]))
    assert optnet("report", "o").status == 0


@pytest.mark.parametrize(
    ("code", "more", "words"),
    [
        ("def build(ordr): pass", "", "takes 'ordr', which is no parameter. Did you mean 'order'"),
        ("def build(order): return 1 / 0", "", "ZeroDivisionError"),
        ("def build(order): return 3", "", "not a Fabric, a graph or a Design"),
        ("def build(order): return 'torus:4'", 'fabric = "torus:5"', "both the key fabric"),
        ("def build(order): return 'torus:4'", "start = { order = [0, 0, 1] }", "from 0 to 2 once"),
    ],
)
def test_a_faulty_function_is_refused_before_the_search(optnet, code, more, words):
    Path("mine.py").write_text(code)
    Path("c.toml").write_text(
        f'[problem]\nkind = "parameters"\ndesign = "mine.py:build"\n{more}\n'
        "[problem.parameters]\norder = { permutation = 3 }\n"
    )
    assert optnet("run", "c.toml", "--out", "o").refused("c.toml, line", words)


@pytest.mark.parametrize("table", [{"name": "cable-length"}, {"formula": "3 * cable_length"}])
def test_cables_without_lengths_are_refused_before_the_search(tmp_path, table):
    tables = {"problem": {"kind": "cabling", "fabric": "mesh:3x3"}, "objective": [table]}
    with pytest.raises(api.InputError, match="some cables have no length"):
        api.run_campaign(tables, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def ring_of(size):
    return nx.cycle_graph(size)


@pytest.mark.parametrize(
    ("objective", "routing", "status"),
    [
        ("max-load", None, "feasible"),
        ("max-load", "updown", "optimal"),
        ("cables", None, "optimal"),
        ("flow-bound", "updown", "feasible"),
    ],
)
def test_trying_all_proves_nothing_of_searched_routes_or_of_an_approximation(
    objective, routing, status
):
    tables = campaign({"size": [5, 6]}, "exhaustive", 4, objective, design=ring_of, routing=routing)
    assert api.run_campaign(tables, jobs=1).status == status


@pytest.mark.parametrize("objective", ["throughput", {"formula": "ports + k"}])
def test_a_network_is_not_measured_where_there_is_none(objective):
    with pytest.raises(api.InputError, match="Give a fabric or a design"):
        api.run_campaign(campaign({"k": [1, 2]}, "local", 2, objective))


def test_a_parameter_that_nothing_names_is_tried_once():
    tables = campaign({"buffer": [16, 32, 64]}, "random", 3, "max-load", fabric="mesh:2x2")
    result = api.run_campaign(tables, jobs=1)
    assert result.evaluations == 1
    assert [one.names for one in result.facts if one.kind == "idle-parameters"] == [("buffer",)]


def mostly_apart(size):
    return nx.cycle_graph(4) if size == 1 else nx.disjoint_union(*[nx.cycle_graph(size)] * 2)


def test_a_misspelt_routing_is_not_blamed_on_the_function():
    sizes = {"size": [1, 3, 4, 5, 6]}
    tables = campaign(sizes, "local", 2, "cables", design=mostly_apart, routing="updwon")
    with pytest.raises(api.InputError, match="Did you mean 'updown'"):
        api.run_campaign(tables)


def with_delay(delay):
    return api.Design(None, api.route_with("mesh:2", "dor").routing, None, {"router_delay": delay})


def test_hardware_that_is_set_twice_is_refused():
    tables = campaign({"delay": [1, 9]}, "local", 2, "latency", design=with_delay)
    with pytest.raises(api.InputError, match="sets router_delay, and so does"):
        api.run_campaign(tables | {"simulation": {"router_delay": 3}})


def test_the_model_is_not_shown_a_value_that_the_choice_does_not_name():
    """The user's function may read `offset`, so it is still varied, but the model ignores it."""
    parameters = {"routing": ["min", "ugal:offset={offset}"], "offset": {"from": 0, "to": 8}}
    space = read_combinations(source_of(campaign(parameters, "bayesian", 1)))
    rows = np.array([[0, 0], [0, 8], [1, 0], [1, 8]])
    assert (space.plain(rows) == rows).all()
    offsets = space.features(rows)[-1].columns[:, 0]
    assert offsets[0] == offsets[1] and offsets[2] < offsets[3]
