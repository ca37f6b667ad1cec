"""`measure`, `search_routes`, and what a user's own problem gets of the built-in ones."""

from itertools import product

import numpy as np
import pytest
from ortools.sat.python import cp_model

import optnet as api
from tests.support import is_safe

pytestmark = pytest.mark.usefixtures("unguarded")
RING = api.route_with(api.load_fabric("torus:8"), "dor")
GAINS = np.array([5, 1, 4, 2, 3, 6])


@pytest.mark.parametrize(
    ("objective", "options", "value"),
    [
        ("diameter", {}, 4),
        ("ports", {}, 24),
        ("cables", {}, 8),
        ("max-load", {}, 8),
        ("slowdown", {"traffic": "ring"}, 1),
        ("flow-bound", {}, 1),
        # Each host sends three links on, or five the other way. At best, 5/8 go the short way.
        ("flow-bound", {"traffic": "tornado"}, pytest.approx(8 / 15, rel=0.02)),
        ("throughput", {"traffic": "tornado"}, pytest.approx(1 / 3, rel=0.1)),
        (lambda design, seed: design.lanes * seed, {"seed": 3}, 6),
    ],
)
def test_a_figure_meets_its_closed_form(objective, options, value):
    assert api.measure(RING, objective, **options) == value


def test_a_campaign_shows_the_same_figures_and_the_bound_beside_each_throughput():
    problem = {"kind": "parameters", "fabric": "torus:8", "parameters": {"n": [1]}}
    goals = [{"name": "throughput"}, {"name": "throughput", "traffic": "tornado", "label": "t"}]
    result = api.run_campaign({"problem": problem, "objective": goals}, jobs=1)
    figures = result.best.objectives
    assert figures["flow bound of t"] == api.measure(RING, "flow-bound", traffic="tornado")
    assert figures["t"] < figures["flow bound of t"] < figures["flow bound"] == 1


@pytest.mark.parametrize(
    ("design", "objective", "options", "words"),
    [
        (RING.fabric, "lanes", {}, "no Design"),
        (RING, "max-lod", {}, "Did you mean 'max-load'"),
        (RING, "throughput", {"traffic": "shift"}, "cannot be measured under this traffic"),
        (RING, "completion-time", {}, "cannot be measured under this traffic"),
        (RING, "cable-length", {}, "no length"),
        (RING, "latency", {"load": 30}, "load"),
        (api.route_with(RING.fabric, "minhop"), "lanes", {}, "deadlock"),
    ],
)
def test_what_cannot_be_measured_is_refused(design, objective, options, words):
    with pytest.raises(api.InputError, match=words):
        api.measure(design, objective, **options)


def test_routes_are_searched_for_a_matrix_within_the_lanes():
    fabric = api.load_fabric("irregular:switches=16,links=32,seed=1")
    matrix = np.random.default_rng(1).random((16, 16)) ** 8
    ours, for_all = (api.search_routes(fabric, traffic=one, effort=0.3) for one in (matrix, None))
    assert is_safe(ours) and ours.lanes == 1
    loads = (api.measure(one, "max-load", traffic=matrix) for one in (ours, for_all))
    assert next(loads) < next(loads)
    assert api.search_routes("torus:5", lanes=2, minimal=True).stretch() == 1
    with pytest.raises(api.InputError, match="more lanes"):
        api.search_routes("torus:5", minimal=True)
    with pytest.raises(api.InputError, match="power of two"):
        api.search_routes("torus:5", paths=3)


class Knapsack(api.Problem):
    """At most three of six items. The genome travels as the design's placement."""

    proves = "gain"

    def sample(self, rng):
        return (rng.permutation(6) < 3).astype(int)

    def mutate(self, genome, rng):
        return rng.permutation(genome)

    def cross(self, mother, father, rng):
        return mother

    def decode(self, genome):
        return api.Design(None, RING.routing, placement=genome)

    def model(self, rng):
        cp = cp_model.CpModel()
        taken = [cp.new_bool_var("") for _ in GAINS]
        cp.add(sum(taken) <= 3)
        cp.maximize(sum(gain * one for gain, one in zip(self.gains(), taken, strict=True)))
        return api.Model(
            cp, taken, lambda solver: [solver.value(one) for one in taken], self.proves
        )

    def gains(self):
        return GAINS.tolist()


class Guessing(Knapsack):
    proves = None

    def gains(self):
        return [5.5, 1.0, 4.0, 4.5, 3.0, 6.0]  # It overrates the fourth item.


def gain(design):
    return design.placement @ GAINS


@pytest.mark.parametrize(("kind", "status"), [(Knapsack, "optimal"), (Guessing, "feasible")])
def test_a_users_model_proves_only_what_it_says_it_does(kind, status):
    tables = {"problem": {"kind": kind, "fabric": "torus:8"}}
    tables |= {"search": {"driver": "cpsat", "evaluations": 6}}
    result = api.run_campaign(tables | {"objective": [{"name": gain, "direction": "max"}]}, jobs=1)
    most = max(GAINS @ taken for taken in product((0, 1), repeat=6) if sum(taken) <= 3)
    assert (result.best.objectives["gain"], result.status) == (most, status)


class WithOptions(Knapsack):
    class Options(api.ProblemOptions):
        size: int = 1

    def decode(self, genome):
        return RING


def test_traffic_works_under_a_users_problem():
    matrix = np.roll(np.eye(8), 3, axis=1)
    for traffic in ("tornado", matrix):
        problem = {"kind": WithOptions, "fabric": "torus:8", "size": 2, "traffic": traffic}
        result = api.run_campaign({"problem": problem, "search": {"evaluations": 1}}, jobs=1)
        assert result.best.objectives["max-load"] == api.measure(
            RING, "max-load", traffic="tornado"
        )


class InOtherUnits(Knapsack):
    def gains(self):
        return (10 * GAINS).tolist()


def test_a_model_in_other_units_proves_nothing_and_the_result_says_so():
    tables = {"problem": {"kind": InOtherUnits, "fabric": "torus:8"}}
    tables |= {"search": {"driver": "cpsat", "evaluations": 6}}
    result = api.run_campaign(tables | {"objective": [{"name": gain, "direction": "max"}]}, jobs=1)
    assert result.status == "feasible"
    assert any("units of that objective" in note for note in result.notes)


def test_measure_takes_a_field_and_refuses_settings_of_another_type():
    assert api.measure(RING, lambda design: {"a": 1, "b": design.lanes}, field="b") == RING.lanes
    with pytest.raises(api.InputError, match="SimulationSettings"):
        api.measure(RING, "latency", settings={"buffer_flits": 16})
